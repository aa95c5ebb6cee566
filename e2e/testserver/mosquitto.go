package testserver

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Mosquitto is a mosquitto process of the test's own.
type Mosquitto struct {
	Host   string // with the port
	config string
	cmd    *exec.Cmd
}

// StartMosquitto starts the installed broker, with the given lines of configuration for its listener.
func StartMosquitto(tb testing.TB, lines ...string) *Mosquitto {
	me, err := user.Current()
	require.NoError(tb, err)
	dir, port := tb.TempDir(), FreePort()
	m := &Mosquitto{Host: fmt.Sprint("127.0.0.1:", port), config: filepath.Join(dir, "mosquitto.conf")}
	config := fmt.Sprintf("user %s\npersistence_location %s/\nlog_type error\nlistener %d 127.0.0.1\n%s\n",
		me.Username, dir, port, strings.Join(lines, "\n"))
	require.NoError(tb, os.WriteFile(m.config, []byte(config), 0o600))
	m.Restart(tb)
	tb.Cleanup(m.Stop)
	return m
}

// Restart starts a stopped broker again.
func (m *Mosquitto) Restart(tb testing.TB) {
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto" // Debian's place, which only root has in its PATH
	}
	m.cmd = exec.Command(program, "-c", m.config)
	m.cmd.Stderr = tb.Output()
	require.NoError(tb, m.cmd.Start(), "install Mosquitto")
	require.Eventually(tb, func() bool {
		conn, err := net.Dial("tcp", m.Host)
		return err == nil && conn.Close() == nil
	}, Patience, 5*time.Millisecond)
}

// Stop ends the broker, which saves its sessions if it is configured to.
func (m *Mosquitto) Stop() {
	_ = m.cmd.Process.Signal(syscall.SIGTERM)
	_ = m.cmd.Wait()
}
