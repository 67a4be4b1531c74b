node "a1" {
  plugin "disk" {
    max_volumes = 2
    topology    = { zone = "a" }
  }

  plugin "nfs" {
    healthy = false
  }
}

node "bare" {}
