// Benchreport reads the output of `go test -bench` and prints each ratio beside
// its target. It exits with status 1 if one is missed or was not measured.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	plotPath := flag.String("plot", "", "also write an SVG plot of cost against nodes and claims to this `file`")
	flag.Parse()
	measured, err := parse(os.Stdin)
	if err == nil && *plotPath != "" {
		err = os.WriteFile(*plotPath, plot(measured), 0o644)
	}
	if err == nil {
		err = report(os.Stdout, measured, targets())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "benchreport:", err)
		os.Exit(1)
	}
}
