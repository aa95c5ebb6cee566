import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.bytes.BytesStore;
import net.openhft.chronicle.core.io.BackgroundResourceReleaser;
import net.openhft.chronicle.queue.ChronicleQueue;
import net.openhft.chronicle.queue.ExcerptAppender;
import net.openhft.chronicle.queue.ExcerptTailer;
import net.openhft.chronicle.queue.rollcycles.LargeRollCycles;
import net.openhft.chronicle.wire.DocumentContext;

/** Chronicle Queue through writeBytes from native memory, which measures faster than a heap array or writingDocument. */
final class ChronicleQueuePeer implements Peer {
    private final BytesStore<?, ?>[] messages = new BytesStore<?, ?>[Source.DISTINCT];
    private ChronicleQueue queue;
    private ExcerptAppender appender;
    private ExcerptTailer tailer;
    private Source source;

    private void open(String dir, Source source) {
        this.source = source;
        // Large blocks and a sparse index keep mapping and indexing out of the appends.
        queue = ChronicleQueue.singleBuilder(dir).blockSize(1L << 30).rollCycle(LargeRollCycles.HUGE_DAILY).build();
    }

    @Override
    public void openWriter(String dir, Source src) {
        open(dir, src);
        appender = queue.createAppender();
        for (int i = 0; i < messages.length; i++) {
            messages[i] = i < src.made ? BytesStore.nativeStoreFrom(src.messages[i]) : messages[i % src.made];
        }
        // It makes its file on the first write, which would stall the first messages.
        try (DocumentContext metadata = appender.writingDocument(true)) {
            metadata.wire().bytes().writeLong(0);
        }
    }

    @Override
    public void openReader(String dir, Source want) {
        open(dir, want);
        tailer = queue.createTailer();
    }

    @Override
    public void write(int n) {
        for (int i = 0; i < n; i++) {
            appender.writeBytes(messages[source.next()]);
        }
    }

    @Override
    public int read(int n) {
        for (int i = 0; i < n; i++) {
            try (DocumentContext document = tailer.readingDocument()) {
                if (!document.isPresent()) {
                    return i;
                }
                check(document.wire().bytes());
            }
        }
        return n;
    }

    private void check(Bytes<?> message) {
        source.checkLength(message.readRemaining());
        if (source.endsOnly) {
            source.checkEnds(message.readLong(message.readPosition()), message.readLong(message.readLimit() - 8));
        } else {
            message.read(source.copy);
            source.checkCopy();
        }
    }

    @Override
    public void close() {
        if (queue != null) {
            queue.close();
            queue = null;
            BackgroundResourceReleaser.releasePendingResources(); // unmap now, not during the next run
        }
    }
}
