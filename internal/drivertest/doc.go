// Package drivertest holds only a test. It takes volumes through their whole life, from
// Kubernetes files to real mounts, against each habit of real drivers that the local
// plugin can act out.
package drivertest
