package boltcheck

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Damage is an error that says what is wrong with a file's content.
type Damage struct {
	cause string
	// OneMetaPage means that one of the two meta pages is bad, and that all under
	// the other is sound. bbolt would open the file, perhaps without its last commit.
	OneMetaPage bool
}

func (d *Damage) Error() string { return d.cause }

// Damagef returns a [*Damage].
func Damagef(format string, args ...any) error { return &Damage{cause: fmt.Sprintf(format, args...)} }

// Visitor is shown each bucket with a nil key, and then its keys in order. The
// bytes last until it returns.
type Visitor func(bucket string, key, value []byte) error

// File reads all that the last commit holds, and changes nothing. The file must not
// be empty, and its buckets not nested. It fails with a [*Damage], visit's error,
// the system's, or bbolt's ErrTimeout if a writer keeps the file for lockTimeout.
func File(path string, lockTimeout time.Duration, visit Visitor) error {
	return new(Guard).Do(func() error {
		// To read, bbolt takes the lock and looks only at the meta pages.
		var file *os.File
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{
			ReadOnly: true, Timeout: lockTimeout,
			OpenFile: func(path string, flags int, mode fs.FileMode) (_ *os.File, err error) {
				file, err = os.OpenFile(path, flags, mode)
				return file, err
			},
		})
		if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, bolterrors.ErrTimeout) {
			return err
		} else if err != nil {
			return Damagef("its meta pages can't be read: %v", err)
		}
		defer db.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		return (&checker{file: file, pageSize: uint64(db.Info().PageSize), visit: visit}).check(uint64(info.Size()))
	})
}
