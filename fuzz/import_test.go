package fuzz

import (
	"archive/zip"
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/internal/testq"
)

func TestAnImportResumesExactlyAtEachCall(t *testing.T) {
	fixtures, err := zip.OpenReader("../chronicle/testdata/fixtures.zip")
	require.NoError(t, err)
	defer fixtures.Close()
	from, whole := filepath.Join(t.TempDir(), "v5"), testq.Dir(t)
	require.NoError(t, os.CopyFS(filepath.Dir(from), fixtures))
	importTo := func(dir string) error {
		_, err := chronicle.Import(context.Background(), from, dir, chronicle.ImportOptions{})
		return err
	}
	places := func(t *testing.T, dir string) (next []uint64) {
		for _, named := range testq.Info(t, dir).Tailers {
			next = append(next, named.Next)
		}
		return next
	}
	require.NoError(t, importTo(whole))
	wantMessages, wantPlaces := testq.ReadAll(t, whole), places(t, whole)
	for _, f := range []fault{powerCut, kill} {
		atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
			r := newRig(t, d)
			r.arm(f)
			_ = importTo(d.dir()) // the fault ends it
			r.crash(f.powerCut)
			require.NoError(t, importTo(d.dir()))
			r.crash(true)
			require.Equal(t, wantMessages, testq.ReadAll(t, d.dir()))
			require.Equal(t, wantPlaces, places(t, d.dir()))
			return r
		})
	}
}
