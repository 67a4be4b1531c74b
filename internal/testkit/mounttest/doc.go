// Package mounttest lets tests make real mounts without touching the host's mount table.
//
//	func TestMain(m *testing.M) { mounttest.Main(m) }
//
//	func TestSomethingMounts(t *testing.T) {
//		mounttest.Require(t)
//		dir := mounttest.TempDir(t)
//		…
//	}
//
// A test that passes Require runs in a private mount namespace, so its mounts end with the test binary however
// that ends. A process that it starts shares the namespace. With CI=true, nothing is skipped on Linux.
//
// The package imports nothing of this module.
package mounttest
