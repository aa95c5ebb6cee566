package main

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/filetarget"
	"github.com/chronq/chronq/sink/format"
	"github.com/chronq/chronq/sink/httptarget"
	"github.com/chronq/chronq/sink/kafkatarget"
	"github.com/chronq/chronq/sink/mqtttarget"
	"github.com/chronq/chronq/sink/natstarget"
)

// bulkFormat is the --format for the bulk API of Elasticsearch and OpenSearch. Only HTTP has it.
const bulkFormat = "bulk"

// targetFlags turn URLs into targets.
type targetFlags struct {
	accessFlags
	url, resendTo         string
	format, headerFile    string
	compress              string
	sasl, keyField        string
	partition             int32
	headers               []string
	clientID, mqttVersion string
	inFlight              uint64
	maxMessageSize        int64
	sharedStream          bool
	partitionGiven        bool
}

func (t *targetFlags) add(cmd *cobra.Command) {
	t.format, t.inFlight = string(format.JSONL), 1000
	f := cmd.Flags()
	t.addAccess(cmd)
	choiceFlag(cmd, &t.format, "format", "", "file, HTTP: how messages are laid out", string(format.JSONL), string(format.Lines), string(format.Len32), bulkFormat)
	choiceFlag(cmd, &t.compress, "compress", "", "HTTP: compress each request", "gzip")
	f.StringArrayVar(&t.headers, "header", nil, "HTTP: add this `'Name: value'` to each request")
	f.StringVar(&t.headerFile, "header-file", "", "HTTP: add the headers in `file`, one a line")
	f.Var(countValue(&t.inFlight), "in-flight", "MQTT, NATS: most publishes that wait for their acknowledgement")
	f.StringVar(&t.clientID, "client-id", "", "MQTT: the client's `id` (default random)")
	choiceFlag(cmd, &t.mqttVersion, "mqtt-version", "", "MQTT: insist on a version", string(mqtttarget.V5), string(mqtttarget.V311))
	f.Var(sizeValue(&t.maxMessageSize), "max-message-size", "MQTT: the broker's limit, if it does not announce one")
	f.BoolVar(&t.sharedStream, "shared-stream", false, "NATS: keep many publishes in flight on any stream, and give up order across a failure")
	choiceFlag(cmd, &t.sasl, "sasl", "", "Kafka: insist on a way to log in", string(kafkatarget.Plain), string(kafkatarget.ScramSHA256), string(kafkatarget.ScramSHA512))
	f.StringVar(&t.keyField, "key-field", "", "Kafka: take each record's key from this `field` of a JSON message")
	f.Int32Var(&t.partition, "partition", 0, "Kafka: send all to this partition (default one chosen by the queue's id)")
}

type closingTarget interface {
	sink.Target
	io.Closer
}

// targetKind says how to open the target for a URL scheme.
type targetKind struct {
	open  func(t *targetFlags, url string) (closingTarget, error)
	flags string // those of targetFlags that apply to it
}

const networkFlags = "timeout user password-file tls-ca tls-cert tls-key tls-server-name tls-insecure "

// kindOf returns the zero kind for an unknown scheme.
func kindOf(scheme string) targetKind {
	switch scheme {
	case "", "file":
		return targetKind{(*targetFlags).openFile, "format"}
	case "http", "https":
		return targetKind{(*targetFlags).openHTTP, networkFlags + "token-file format compress header header-file"}
	case "mqtt", "mqtts":
		return targetKind{(*targetFlags).openMQTT, networkFlags + "in-flight client-id mqtt-version max-message-size"}
	case "nats", "tls":
		return targetKind{(*targetFlags).openNATS, networkFlags + "token-file creds in-flight shared-stream"}
	case "kafka", "kafkas":
		return targetKind{(*targetFlags).openKafka, networkFlags + "sasl key-field partition"}
	}
	return targetKind{}
}

// schemeOf returns "" for a path. "host:4222/subject" has the scheme "host", and so does not pass for a file.
func schemeOf(url string) string {
	return strings.ToLower(strings.TrimSuffix(regexp.MustCompile(`^[^/:]+:`).FindString(url), ":"))
}

type targets struct {
	live, resend sink.Target
	closers      []io.Closer
}

func (t *targets) close() (err error) {
	for _, c := range t.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

// open builds the targets. None of them connects or creates anything before its first batch.
func (t *targetFlags) open(flags *pflag.FlagSet) (_ *targets, err error) {
	if t.url, err = urlOrEnvironment("to", t.url); err != nil {
		return nil, err
	}
	t.partitionGiven = flags.Changed("partition")
	live, err := t.openURL("to", t.url)
	if err != nil {
		return nil, err
	}
	out := &targets{live: live, closers: []io.Closer{live}}
	used := kindOf(schemeOf(t.url)).flags
	if t.resendTo != "" {
		if err := t.openResend(out); err != nil {
			return nil, err
		}
		used += " " + kindOf(schemeOf(t.resendTo)).flags
	}
	for _, scheme := range []string{"http", "mqtt", "nats", "kafka"} {
		for name := range strings.FieldsSeq(kindOf(scheme).flags) {
			if flags.Changed(name) && !slices.Contains(strings.Fields(used), name) {
				return nil, usagef("--%s has no effect on this kind of target", name)
			}
		}
	}
	return out, nil
}

// openResend adds the target for --resend-to, which without a scheme is a place on the same server.
func (t *targetFlags) openResend(out *targets) (err error) {
	server, _ := splitServer(t.url)
	if server != "" && !strings.Contains(t.resendTo, "://") {
		if strings.HasPrefix(schemeOf(t.url), "http") {
			t.resendTo = strings.TrimPrefix(t.resendTo, "/")
		}
		t.resendTo = server + "/" + t.resendTo
	}
	if t.resendTo == t.url {
		return usagef("--resend-to has no effect when it is the same as --to")
	}
	// A broker drops a client when another connects with its id.
	if t.clientID != "" {
		t.clientID += "-resend"
	}
	resend, err := t.openURL("resend-to", t.resendTo)
	if err != nil {
		return err
	}
	out.resend, out.closers = resend, append(out.closers, resend)
	resendServer, subject := splitServer(t.resendTo)
	if live, ok := out.live.(*natstarget.Target); ok && resendServer == server {
		subject, _ = url.PathUnescape(subject) // openURL has checked it
		out.resend, err = live.Subject(subject)
	}
	return err
}

// splitServer cuts a network URL at the slash behind its hosts.
func splitServer(url string) (server, path string) {
	if scheme := schemeOf(url); scheme != "" && scheme != "file" {
		server = regexp.MustCompile(`^[^/]*//(,\w+://|[^/?])*`).FindString(url)
	}
	return server, strings.TrimPrefix(url[len(server):], "/")
}

func (t *targetFlags) openURL(flag, url string) (closingTarget, error) {
	kind := kindOf(schemeOf(url))
	if kind.open == nil {
		return nil, usagef("--%s must be a path, or start with file://, http://, https://, mqtt://, mqtts://, nats://, tls://, kafka:// or kafkas://", flag)
	}
	target, err := kind.open(t, url)
	if err != nil {
		return nil, usagef("--%s: %w", flag, err)
	}
	return target, nil
}

func (t *targetFlags) openFile(path string) (closingTarget, error) {
	if path == "-" {
		return nil, errors.New("standard output cannot be synced; to print messages, use qdump DIR --name NAME -f")
	}
	if schemeOf(path) == "file" {
		u, err := url.Parse(path)
		if err != nil || u.Host != "" && u.Host != "localhost" || u.Path == "" || strings.ContainsAny(path, "?#") {
			return nil, errors.New("a file's URL is file:///absolute/path, percent-encoded; a plain path works too")
		}
		path = u.Path
	}
	return filetarget.New(path, filetarget.WithFormat(format.Format(t.format)))
}

func (t *targetFlags) openHTTP(url string) (closingTarget, error) {
	c, err := t.load()
	if err != nil {
		return nil, err
	}
	opts := []httptarget.Option{httptarget.WithTLS(c.tls)}
	if t.format == bulkFormat {
		opts = append(opts, httptarget.WithBulk())
	} else {
		opts = append(opts, httptarget.WithFormat(format.Format(t.format)))
	}
	if t.compress != "" {
		opts = append(opts, httptarget.WithGzip())
	}
	if t.timeout != 0 {
		opts = append(opts, httptarget.WithTimeout(t.timeout))
	}
	if c.user != "" {
		opts = append(opts, httptarget.WithBasicAuth(c.user, c.password))
	}
	if c.token != "" {
		opts = append(opts, httptarget.WithBearerToken(c.token))
	}
	headers := t.headers
	if t.headerFile != "" {
		text, err := readSettingsFile(t.headerFile)
		if err != nil {
			return nil, err
		}
		headers = append(strings.Split(text, "\n"), headers...)
	}
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ":"); ok {
			opts = append(opts, httptarget.WithHeader(name, strings.TrimSpace(value)))
		} else if strings.TrimSpace(header) != "" {
			return nil, errors.New("a header must be of the form 'Name: value'")
		}
	}
	return httptarget.New(url, opts...)
}

func (t *targetFlags) openMQTT(url string) (closingTarget, error) {
	c, err := t.load()
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		return nil, errors.New("MQTT has no tokens: give it as the password of a --user")
	}
	opts := []mqtttarget.Option{
		mqtttarget.WithTLS(c.tls), mqtttarget.WithInFlight(int(t.inFlight)), mqtttarget.WithVersion(mqtttarget.Version(t.mqttVersion)),
	}
	if t.timeout != 0 {
		opts = append(opts, mqtttarget.WithTimeout(t.timeout))
	}
	if c.user != "" {
		opts = append(opts, mqtttarget.WithCredentials(c.user, c.password))
	}
	if t.clientID != "" {
		opts = append(opts, mqtttarget.WithClientID(t.clientID))
	}
	if t.maxMessageSize != 0 {
		opts = append(opts, mqtttarget.WithMaxMessageSize(int(t.maxMessageSize)))
	}
	return mqtttarget.New(url, opts...)
}

func (t *targetFlags) openNATS(url string) (closingTarget, error) {
	c, err := t.load()
	if err != nil {
		return nil, err
	}
	opts := []natstarget.Option{natstarget.WithNATS(c.natsOptions()...), natstarget.WithInFlight(int(t.inFlight)), natstarget.WithLogger(newLogger())}
	if t.timeout != 0 {
		opts = append(opts, natstarget.WithTimeout(t.timeout))
	}
	if t.sharedStream {
		opts = append(opts, natstarget.WithSharedStream())
	}
	return natstarget.New(url, opts...)
}

func (t *targetFlags) openKafka(url string) (closingTarget, error) {
	c, err := t.load()
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		return nil, errors.New("a token cannot be used with Kafka: give it as the password of a --user")
	}
	opts := []kafkatarget.Option{kafkatarget.WithTLS(c.tls), kafkatarget.WithSASL(kafkatarget.Mechanism(t.sasl))}
	if t.timeout != 0 {
		opts = append(opts, kafkatarget.WithTimeout(t.timeout))
	}
	if c.user != "" {
		opts = append(opts, kafkatarget.WithCredentials(c.user, c.password))
	}
	if t.keyField != "" {
		opts = append(opts, kafkatarget.WithKey(kafkatarget.JSONField(t.keyField)))
	}
	if t.partitionGiven {
		opts = append(opts, kafkatarget.WithPartition(t.partition))
	}
	return kafkatarget.New(url, opts...)
}
