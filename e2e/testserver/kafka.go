package testserver

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:embed kafka/pom.xml
var kafkaPOM []byte

// Kafka is a cluster of real Kafka brokers in KRaft mode, each in a JVM of its own. It needs java and mvn.
type Kafka struct {
	Hosts       []string // of each broker's listener without TLS or SASL
	SecureHosts []string // of each broker's listener with both, if KafkaConfig asks for one
	client      *kgo.Client
	classpath   string
	fast        bool
	dirs        []string
	nodes       []*exec.Cmd
}

// KafkaConfig describes a cluster.
type KafkaConfig struct {
	Brokers int
	// Fast lets the JVM use its optimizing compiler. That suits a benchmark, and makes the start slower.
	Fast bool
	// If Password is set, each broker has a second listener, for the user "me" with any SASL mechanism. It
	// presents the certificate in CertFile, and wants the same of clients. KeyFile has the key, then the certificate.
	Password, CertFile, KeyFile string
}

// StartKafka starts a cluster that lasts until the end of the test.
func StartKafka(tb testing.TB, cfg KafkaConfig) *Kafka {
	k := &Kafka{classpath: kafkaClasspath(tb), nodes: make([]*exec.Cmd, cfg.Brokers), fast: cfg.Fast}
	var controllers, voters []string
	newHost := func() string { return fmt.Sprint("127.0.0.1:", FreePort()) }
	for node := range cfg.Brokers {
		k.Hosts, k.SecureHosts, controllers = append(k.Hosts, newHost()), append(k.SecureHosts, newHost()), append(controllers, newHost())
		k.dirs, voters = append(k.dirs, tb.TempDir()), append(voters, fmt.Sprint(node, "@", controllers[node]))
	}
	var formatting sync.WaitGroup
	for node, dir := range k.dirs {
		listeners, security := "OPEN://"+k.Hosts[node], ""
		format := []string{"kafka.tools.StorageTool", "format", "--cluster-id", "chronqTestCluster0000A", "--config", "server.properties"}
		if cfg.Password != "" {
			listeners += ",SECURE://" + k.SecureHosts[node]
			security = fmt.Sprintf(kafkaSecurity, cfg.KeyFile, cfg.CertFile, cfg.Password)
			for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
				format = append(format, "--add-scram", fmt.Sprintf("%s=[name=me,password=%s]", mechanism, cfg.Password))
			}
		}
		settings := fmt.Sprintf(kafkaSettings, node, strings.Join(voters, ","), listeners, controllers[node]) + security
		require.NoError(tb, os.WriteFile(filepath.Join(dir, "server.properties"), []byte(settings), 0o600))
		formatting.Go(func() {
			out, err := k.java(tb, node, format...).CombinedOutput()
			assert.NoError(tb, err, "%s", out)
		})
	}
	formatting.Wait()
	if tb.Failed() {
		tb.FailNow()
	}
	for node := range k.nodes {
		k.Restart(tb, node)
	}
	var err error
	k.client, err = kgo.NewClient(kgo.SeedBrokers(k.Hosts...), kgo.RequestRetries(0))
	require.NoError(tb, err)
	tb.Cleanup(k.client.Close)
	for _, seed := range k.client.SeedBrokers() {
		require.Eventually(tb, func() bool {
			resp, err := kmsg.NewPtrMetadataRequest().RequestWith(tb.Context(), seed)
			return err == nil && len(resp.Brokers) == cfg.Brokers
		}, 3*Patience, 100*time.Millisecond, "the brokers did not start")
	}
	return k
}

// The session timeout is 9 s by default. A dead leader is replaced after it.
const kafkaSettings = `process.roles=broker,controller
node.id=%d
controller.quorum.voters=%s
advertised.listeners=%[3]s
listeners=%[3]s,CONTROLLER://%s
listener.security.protocol.map=OPEN:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
log.dirs=data
log.cleaner.dedupe.buffer.size=4194304
auto.leader.rebalance.enable=false
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
`

const kafkaSecurity = `ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.secure.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_me=%q;
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
`

// kafkaClasspath has Maven fetch Kafka, or find it in its cache.
func kafkaClasspath(tb testing.TB) string {
	dir := tb.TempDir()
	require.NoError(tb, os.WriteFile(filepath.Join(dir, "pom.xml"), kafkaPOM, 0o600))
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath", "-Dmdep.outputFile=classpath")
	mvn.Dir = dir
	out, err := mvn.CombinedOutput()
	require.NoError(tb, err, "Kafka needs Maven and Java 17 or later: %s", out)
	classpath, err := os.ReadFile(filepath.Join(dir, "classpath"))
	require.NoError(tb, err)
	return string(classpath)
}

func (k *Kafka) java(tb testing.TB, node int, args ...string) *exec.Cmd {
	flags := []string{"-Xmx384m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp", k.classpath}
	if !k.fast {
		flags = append(flags, "-XX:TieredStopAtLevel=1")
	}
	cmd := exec.CommandContext(tb.Context(), "java", append(flags, args...)...)
	cmd.Dir = k.dirs[node]
	return cmd
}

// Restart starts a killed broker again, with its data and on its ports. It does not wait.
func (k *Kafka) Restart(tb testing.TB, node int) {
	cmd := k.java(tb, node, "kafka.Kafka", "server.properties")
	cmd.Stdout, cmd.Stderr = tb.Output(), tb.Output()
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() })
	k.nodes[node] = cmd
}

// Kill ends a broker with SIGKILL.
func (k *Kafka) Kill(tb testing.TB, node int) { require.NoError(tb, k.nodes[node].Process.Kill()) }

// CreateTopic makes a topic with a replica on every broker, and waits until they all know it.
// Each setting is of the form name=value.
func (k *Kafka) CreateTopic(tb testing.TB, name string, partitions int32, settings ...string) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: int16(len(k.nodes))}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		resp, err := req.RequestWith(tb.Context(), k.client)
		require.NoError(c, err)
		if code := resp.Topics[0].ErrorCode; code != kerr.TopicAlreadyExists.Code {
			require.NoError(c, kerr.ErrorForCode(code))
		}
	}, Patience, 100*time.Millisecond)
	k.Leader(tb, name)
}

// Leader waits until every broker says that the first partition of topic has all its replicas in sync, and returns its leader.
func (k *Kafka) Leader(tb testing.TB, topic string) (node int) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	require.EventuallyWithT(tb, func(c *assert.CollectT) {
		for _, seed := range k.client.SeedBrokers() {
			resp, err := req.RequestWith(tb.Context(), seed)
			require.NoError(c, err)
			require.NotEmpty(c, resp.Topics[0].Partitions)
			partition := resp.Topics[0].Partitions[0]
			require.Len(c, partition.ISR, len(k.nodes))
			node = int(partition.Leader)
		}
	}, 2*Patience, 100*time.Millisecond)
	return node
}

// DenyWrites lets the user "me" see topic, but not write to it.
func (k *Kafka) DenyWrites(tb testing.TB, topic string) {
	req := kmsg.NewPtrCreateACLsRequest()
	req.Creations = []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:me", Host: "*", Operation: kmsg.ACLOperationDescribe, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}
	resp, err := req.RequestWith(tb.Context(), k.client)
	require.NoError(tb, err)
	require.NoError(tb, kerr.ErrorForCode(resp.Results[0].ErrorCode))
}
