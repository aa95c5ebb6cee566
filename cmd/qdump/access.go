package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// accessFlags say how forward and mirror reach a server. No flag takes a secret itself.
type accessFlags struct {
	timeout                              time.Duration
	user, passwordFile, tokenFile, creds string
	ca, cert, key, serverName            string
	insecure                             bool
}

func (a *accessFlags) addAccess(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(ageValue(&a.timeout), "timeout", "how long the server may be silent (default 30s; NATS 10s)")
	f.StringVar(&a.user, "user", "", "the user's `name`")
	f.StringVar(&a.passwordFile, "password-file", "", "read the user's password from `file`, not from $QDUMP_PASSWORD")
	f.StringVar(&a.tokenFile, "token-file", "", "read a token from `file`, not from $QDUMP_TOKEN")
	f.StringVar(&a.creds, "creds", "", "NATS: a credentials `file` with JWT and seed")
	f.StringVar(&a.ca, "tls-ca", "", "trust the authorities in this PEM `file`, not the system's")
	f.StringVar(&a.cert, "tls-cert", "", "present the certificate in this PEM `file`")
	f.StringVar(&a.key, "tls-key", "", "the certificate's key, if in a `file` of its own")
	f.StringVar(&a.serverName, "tls-server-name", "", "the `name` to expect in the server's certificate")
	f.BoolVar(&a.insecure, "tls-insecure", false, "accept any certificate, and so any impostor")
}

// access is what the flags, their files and the environment come to.
type access struct {
	user, password, token, creds string
	tls                          *tls.Config // nil for the defaults
}

func (a *accessFlags) load() (c access, err error) {
	c = access{user: a.user, creds: a.creds}
	if c.password, err = readSecret(a.passwordFile, "QDUMP_PASSWORD"); err != nil {
		return c, err
	}
	if c.token, err = readSecret(a.tokenFile, "QDUMP_TOKEN"); err != nil {
		return c, err
	}
	switch {
	case c.password != "" && c.user == "":
		return c, usagef("a password (--password-file or QDUMP_PASSWORD) needs --user")
	case c.token != "" && c.user != "":
		return c, usagef("give --user or a token (--token-file or QDUMP_TOKEN), not both")
	}
	c.tls, err = a.loadTLS()
	return c, err
}

func (a *accessFlags) loadTLS() (*tls.Config, error) {
	if a.ca+a.cert+a.key+a.serverName == "" && !a.insecure {
		return nil, nil
	}
	switch {
	case a.key != "" && a.cert == "":
		return nil, usagef("--tls-key needs --tls-cert")
	case a.insecure && a.ca != "":
		return nil, usagef("--tls-ca has no effect with --tls-insecure")
	}
	cfg := &tls.Config{ServerName: a.serverName, InsecureSkipVerify: a.insecure}
	if a.ca != "" {
		pem, err := readSettingsFile(a.ca)
		if err != nil {
			return nil, err
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, fmt.Errorf("%s has no certificate in PEM form", a.ca)
		}
	}
	if a.cert != "" {
		cert, err := readSettingsFile(a.cert)
		if err != nil {
			return nil, err
		}
		key, err := readSettingsFile(cmp.Or(a.key, a.cert))
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("%s and its key: %w", a.cert, err)
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}

func (c access) natsOptions() (opts []nats.Option) {
	// These replace whichever kind the URL has.
	if c.user != "" || c.token != "" {
		opts = append(opts, nats.UserInfo(c.user, c.password), nats.Token(c.token))
	}
	if c.creds != "" {
		opts = append(opts, nats.UserCredentials(c.creds))
	}
	if c.tls != nil {
		opts = append(opts, nats.Secure(c.tls))
	}
	return opts
}

// readSecret returns the one line in the file at path, or without a path the environment's variable.
func readSecret(path, variable string) (string, error) {
	if path == "" {
		return strings.TrimRight(os.Getenv(variable), "\r\n"), nil
	}
	text, err := readSettingsFile(path)
	if err != nil {
		return "", err
	}
	// Spaces may be part of a password, so only blank lines go.
	lines := slices.DeleteFunc(strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' }),
		func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 {
		return "", fmt.Errorf("%s must hold the secret on one line, and nothing else", path)
	}
	return lines[0], nil
}

// readSettingsFile reads a small text file, which may have a byte-order mark.
func readSettingsFile(path string) (string, error) {
	const limit = 16 << 20
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), limit))
	if len(text) == limit {
		return "", fmt.Errorf("%s is too large: the limit is %d MiB", path, limit>>20)
	}
	return string(text), err
}

// urlOrEnvironment returns the value of the flag, or else of QDUMP_URL.
func urlOrEnvironment(flag, value string) (string, error) {
	if value = cmp.Or(value, strings.TrimSpace(os.Getenv("QDUMP_URL"))); value == "" {
		return "", usagef("give a URL with --%s, or in QDUMP_URL", flag)
	}
	return value, nil
}
