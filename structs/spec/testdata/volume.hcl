# Quoted keys and nested one-line blocks are HCL 1.
id           = "db"
name         = "Database"
namespace    = "prod"
type         = "csi"
plugin_id    = "disk"
snapshot_id  = "snap-1"
capacity_min = "10GiB"
capacity_max = "20G"
max_writers  = 1

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

capability {
  access_mode     = "MULTI_NODE_READER_ONLY"
  attachment_mode = "block-device"
}

mount_options {
  fs_type     = "ext4"
  mount_flags = ["noatime", "password=hunter2"]
}

secrets {
  token = "hunter2"
}

parameters = {
  "a.io/iops" = 3000
  encrypted   = true
}

context {
  version = 1.10
}

topology_request {
  required { topology { segments { "a.io/zone" = "x" } } }
  preferred {
    topology { segments { rack = "r1" } }
  }
}
