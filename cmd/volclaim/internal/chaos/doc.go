// Package chaos has only tests. They run three servers, three agents and three
// plugins as real processes under mutual TLS, with real mounts, and kill, pause and
// partition them. They also wipe servers, clone and rebuild nodes, raise the level,
// and upgrade a cluster from the last release.
//
// Porcupine checks what the clients were told against a model of each volume. The
// workloads check the storage: each locks its volume and signs it.
//
// All traffic stays on loopback, and all mounts in a namespace of the test's own.
package chaos
