package kafkatarget

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/sink/internal/backoff"
	"github.com/chronq/chronq/sink/internal/link"
)

// maxRecordBytes is just under the 100 MiB request past which a broker, by default, disconnects without
// saying why. Below it the broker decides what is too large, since only the broker knows the topic's limit.
const maxRecordBytes = 96 << 20

var retryWaits = backoff.Waits{First: 20 * time.Millisecond, Floor: 20 * time.Millisecond, Ceiling: time.Second, Jitter: true}

// producer is one franz-go client, and so one producer id.
type producer struct {
	client    *kgo.Client
	timeout   time.Duration
	buffer    recordBuffer
	closeOnce sync.Once
	// connectErr is the latest failure to reach a broker. The client retries those without reporting them.
	connectErr atomic.Pointer[error]

	pending sync.WaitGroup // the records that the client still has
	// failed has the error of each record that has one. The client fills it, and it may be read when none is pending.
	failed map[*kgo.Record]error
}

func connect(ctx context.Context, t *Target) (*producer, error) {
	p := &producer{timeout: t.timeout, failed: map[*kgo.Record]error{}}
	var err error
	if p.client, err = kgo.NewClient(append(t.clientOptions(), kgo.WithHooks(p))...); err != nil {
		return nil, err
	}
	if err := p.checkTopic(ctx, t); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (t *Target) clientOptions() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(t.broker.Hosts...), kgo.ClientID("chronq"), kgo.DisableClientMetrics(),
		kgo.DialTimeout(t.timeout / 2), kgo.RequestRetries(len(t.broker.Hosts)), kgo.RetryBackoffFn(retryWaits.After),
		kgo.MetadataMinAge(250 * time.Millisecond), // how soon the client may ask for a dead leader's successor
		kgo.DefaultProduceTopic(t.broker.Name), kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(t.partitioner)), kgo.ProducerBatchMaxBytes(maxRecordBytes),
		// Nothing is sent until a whole run is buffered. Otherwise the start of
		// a run could fail, and the rest be produced after that and stored.
		kgo.ManualFlushing(),
	}
	if t.broker.Scheme == "kafkas" {
		opts = append(opts, kgo.DialTLSConfig(cmp.Or(t.tls, &tls.Config{})))
	}
	if t.user != "" {
		auth := scram.Auth{User: t.user, Pass: t.password}
		sha512, sha256, password := auth.AsSha512Mechanism(), auth.AsSha256Mechanism(), plain.Auth{User: t.user, Pass: t.password}.AsMechanism()
		opts = append(opts, kgo.SASL(map[Mechanism][]sasl.Mechanism{
			"": {sha512, sha256, password}, ScramSHA512: {sha512}, ScramSHA256: {sha256}, Plain: {password},
		}[t.mechanism]...))
	}
	return opts
}

// partitioner returns the function that picks one of n partitions for a record.
// It never avoids a partition that is down, since that would change the order.
func (t *Target) partitioner(topic string) func(r *kgo.Record, n int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	// The queue's partition is remembered, so that its id is not hashed for every record.
	var queueAsKey kgo.Record
	var queuePartition, partitions int
	return func(r *kgo.Record, n int) int {
		if t.partition != nil {
			return int(*t.partition)
		}
		if r.Key != nil {
			return byKey.Partition(r, n)
		}
		// The id is not sent as the key, because a compacted topic would then keep only the queue's last message.
		if id := r.Headers[0].Value; n != partitions || !bytes.Equal(id, queueAsKey.Key) {
			queueAsKey.Key, partitions = id, n
			queuePartition = byKey.Partition(&queueAsKey, n)
		}
		return queuePartition
	}
}

// checkTopic asks for the topic's metadata. That reports at once what a produce would retry until the timeout.
func (p *producer) checkTopic(ctx context.Context, t *Target) error {
	attempt, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.broker.Name}}
	resp, err := req.RequestWith(attempt, p.client)
	if err != nil {
		return cmp.Or(p.whyEnded(ctx, attempt), err)
	}
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return err
		}
		if n := len(topic.Partitions); t.partition != nil && int(*t.partition) >= n {
			return sink.Hold(fmt.Errorf("there is no partition %d: the topic has %d, numbered from 0", *t.partition, n))
		}
	}
	return nil
}

// produce returns how many of the records were acknowledged before the first that was not.
// When it returns, the client no longer reads any of them.
func (p *producer) produce(ctx context.Context, records []kgo.Record) (int, error) {
	attempt, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	p.connectErr.Store(nil)
	clear(p.failed)
	p.pending.Add(len(records))
	finish := p.finish
	for i := range records {
		p.client.Produce(context.Background(), &records[i], finish)
	}
	var gaveUp error
	if p.client.Flush(attempt) != nil {
		gaveUp = p.whyEnded(ctx, attempt)
		p.close() // nothing else makes an idempotent producer give up a record that it has sent
	}
	p.pending.Wait()
	if len(p.failed) == 0 {
		return len(records), gaveUp
	}
	first := 0
	for p.failed[&records[first]] == nil {
		first++
	}
	return first, cmp.Or(gaveUp, p.failed[&records[first]])
}

// finish is called once for each record. The client never makes two such calls at once.
func (p *producer) finish(r *kgo.Record, err error) {
	if err != nil {
		p.failed[r] = err
	}
	p.pending.Done()
}

// whyEnded explains the end of attempt, which is ctx with the timeout added. It returns nil if attempt has not ended.
func (p *producer) whyEnded(ctx, attempt context.Context) error {
	if attempt.Err() == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if cause := p.connectErr.Load(); cause != nil {
		return fmt.Errorf("%w in %v: %w", link.ErrTimeout, p.timeout, *cause)
	}
	return fmt.Errorf("%w in %v: the partition may have no leader, or too few replicas in sync", link.ErrTimeout, p.timeout)
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (p *producer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		p.connectErr.Store(&err)
	}
}

func (p *producer) close() { p.closeOnce.Do(p.client.Close) }
