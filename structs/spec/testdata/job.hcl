variable "disk" {
  type    = string
  default = "DB"
}

variable "image" {}

locals {
  volumes = { data = lower(var.disk) }
}

job "db" {
  namespace = "prod"

  group "main" {
    count = 1 + 1

    dynamic "volume" {
      for_each = local.volumes
      labels   = [volume.key]

      content {
        type            = "csi"
        source          = volume.value
        read_only       = true
        per_alloc       = true
        access_mode     = "single-node-writer"
        attachment_mode = "file-system"

        mount_options {
          mount_flags = ["password=hunter2"]
        }
      }
    }

    task "server" {
      config {
        image = var.image
        args  = ["${attr.kernel.name}", file("absent")]
      }

      template {
        data = <<-EOT
          {{ key "port" }}
        EOT
      }
    }
  }
}
