job "db" {
  namespace = "prod"
  meta { "a.io/team" = "storage" }

  group "main" {
    count = "2"

    volume "data" {
      type = "csi", source = "db", read_only = true, per_alloc = true
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
      mount_options { mount_flags = "password=hunter2" }
    }
  }
}
