package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/e2e/testserver"
	"github.com/chronq/chronq/internal/testq"
)

const password = "s3cret/p@ss"

// identity is a self-signed certificate for 127.0.0.1, which serves as authority, server and client.
type identity struct {
	certFile, keyFile string
	config            *tls.Config
}

func newIdentity(t *testing.T) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certPEM)
	return identity{
		certFile: tempFile(t, string(certPEM)),
		keyFile:  tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
		config: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
		},
	}
}

// checkAccess runs a command against a server that wants the identity's certificate, and the user "me" with the password.
// command returns the arguments for a URL, and is called anew for each run.
func checkAccess(t *testing.T, id identity, url string, command func(url string) []string) {
	trust, cert := []string{"--tls-ca", id.certFile}, []string{"--tls-cert", id.certFile, "--tls-key", id.keyFile}
	user := func(saved string) []string { return []string{"--user", "me", "--password-file", tempFile(t, saved)} }
	withUser := func(password string) string { return strings.Replace(url, "://", "://me:"+password+"@", 1) }
	for name, c := range map[string]struct {
		args    []string
		refusal string
	}{
		"file":          {args: slices.Concat(command(url), trust, cert, user("\ufeff"+password+"\r\n"))},
		"environment":   {args: slices.Concat([]string{"QDUMP_PASSWORD=" + password}, command(url), trust, cert, []string{"--user", "me"})},
		"URL":           {args: slices.Concat(command(withUser("s3cret%2Fp%40ss")), trust, cert)},
		"insecure":      {args: slices.Concat(command(url), []string{"--tls-insecure"}, cert, user(password))},
		"wrong in file": {slices.Concat(command(url), trust, cert, user("s3cret")), "(?i)authori[sz]"},
		"wrong in URL":  {slices.Concat(command(withUser("s3cret")), trust, cert), "(?i)authori[sz]"},
		"untrusted":     {slices.Concat(command(url), cert, user(password)), "unknown authority"},
		"wrong name":    {slices.Concat(command(url), trust, cert, user(password), []string{"--tls-server-name", "other"}), "certificate.*other"},
	} {
		p := start(t, append(c.args, "--once")...)
		assert.Equal(t, min(len(c.refusal), 1), p.wait(), "%s: %v", name, &p.stderr)
		assert.Regexp(t, c.refusal, p.stderr.String(), name)
		assert.NotContains(t, p.stderr.String(), "s3cret", name)
	}
}

// forwardAnew makes a command for checkAccess in which each run has one message to send.
func forwardAnew(t *testing.T) func(string) []string {
	src := newSource(t, 1)
	return func(url string) []string { return []string{"forward", src.dir, "--name", rand.Text(), "--to", url} }
}

func TestHTTPAccess(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	s := newWebServer(t, func(_ http.ResponseWriter, r *http.Request, _ []string) int {
		if user, given, _ := r.BasicAuth(); user == "me" && given == password || r.Header.Get("Authorization") == "Bearer s3cret" {
			return 200
		}
		return 401
	})
	s.TLS, s.Config.ErrorLog = id.config, log.New(io.Discard, "", 0)
	s.StartTLS()
	command := forwardAnew(t)
	checkAccess(t, id, s.URL+"/s3cret", command)
	secure := []string{"--once", "--tls-ca", id.certFile, "--tls-cert", id.certFile, "--tls-key", id.keyFile}
	start(t, slices.Concat([]string{"QDUMP_TOKEN=s3cret"}, command(s.URL+"/"), secure)...).exits(0)
	start(t, slices.Concat(command(s.URL+"/"), secure, []string{"--header-file", tempFile(t, "X-A: b\r\n\r\nAuthorization: Bearer s3cret")})...).exits(0)
	assert.Len(t, s.arrivals(), 6)
}

func TestBrokerAccess(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	s := testserver.StartNATS(t, testserver.WithMQTT, func(o *server.Options) {
		o.TLSConfig, o.TLSTimeout, o.MQTT.TLSConfig, o.MQTT.TLSTimeout, o.AuthTimeout = id.config, 30, id.config, 30, 30
		o.Users = []*server.User{{
			Username: "me", Password: password,
			Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"late"}}},
		}}
	})
	stream := testStream(t, testserver.Connect(t, s.Host(), nats.Secure(id.config), nats.UserInfo("me", password)))
	checkAccess(t, id, "tls://"+s.Host()+"/live", forwardAnew(t))
	checkAccess(t, id, "mqtts://"+s.MQTTHost()+"/live", forwardAnew(t))
	checkAccess(t, id, "tls://"+s.Host()+"/S", func(url string) []string { return []string{"mirror", "--from", url, t.TempDir()} })
	r := receiver{arrivals: streamArrivals(t, stream)}
	assert.Len(t, r.settled(func(all []arrival) bool { return len(all) >= 5 }), 5, "one for JetStream, which drops repeats, and four for MQTT")

	p := forward(t, newSource(t, 1).dir, "tls://me:s3cret%2Fp%40ss@"+s.Host()+"/late", "--once", "--tls-ca", id.certFile, "--tls-cert", id.certFile, "--tls-key", id.keyFile)
	assert.Contains(t, p.exits(1), "Permissions Violation")
}

func TestTLSIsNeverDroppedSilently(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	assert.Contains(t, forward(t, newSource(t, 1).dir, "tls://"+h.Host()+"/live", "--once").exits(1), "secure connection not available")
	assert.Zero(t, h.held(t))
}

func TestNATSToken(t *testing.T) {
	t.Parallel()
	s := testserver.StartNATS(t, func(o *server.Options) { o.Authorization, o.AuthTimeout = "s3cret", 30 })
	testStream(t, testserver.Connect(t, s.Host(), nats.Token("s3cret")))
	dir := testq.Dir(t)
	forward(t, newSource(t, 3).dir, "nats://"+s.Host()+"/live", "--once", "--token-file", tempFile(t, "s3cret\n")).exits(0)
	start(t, "QDUMP_URL=nats://s3cret@"+s.Host()+"/S", "mirror", dir, "--once").exits(0)
	same(t, messages(0, 3), testq.ReadAll(t, dir))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNATSCredentialsFile(t *testing.T) {
	t.Parallel()
	operator, resolver := must(nkeys.CreateOperator()), &server.MemAccResolver{}
	newAccount := func(limits jwt.JetStreamLimits) nkeys.KeyPair {
		key := must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(must(key.PublicKey()))
		claims.Limits.JetStreamLimits = limits
		require.NoError(t, resolver.Store(claims.Subject, must(claims.Encode(operator))))
		return key
	}
	system, account := newAccount(jwt.JetStreamLimits{}), newAccount(jwt.JetStreamLimits{DiskStorage: -1, MemoryStorage: -1})
	user := must(nkeys.CreateUser())
	creds := tempFile(t, string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))))
	s := testserver.StartNATS(t, func(o *server.Options) {
		o.TrustedKeys, o.AccountResolver = []string{must(operator.PublicKey())}, resolver
		o.SystemAccount, o.AuthTimeout = must(system.PublicKey()), 30
	})
	testStream(t, testserver.Connect(t, s.Host(), nats.UserCredentials(creds)))
	src, dir := newSource(t, 3), testq.Dir(t)
	assert.Contains(t, forward(t, src.dir, "nats://"+s.Host()+"/live", "--once").exits(1), "Authorization Violation")
	forward(t, src.dir, "nats://"+s.Host()+"/live", "--once", "--creds", creds).exits(0)
	start(t, "mirror", "--from", "nats://"+s.Host()+"/S", dir, "--once", "--creds", creds).exits(0)
	same(t, messages(0, 3), testq.ReadAll(t, dir))
}
