// Volclaim places workloads on nodes by their CSI volumes, says why the others
// don't fit, and mounts the volumes. Run `volclaim help` for its commands.
package main

import (
	"os"

	"github.com/volclaim/volclaim/cmd/volclaim/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
