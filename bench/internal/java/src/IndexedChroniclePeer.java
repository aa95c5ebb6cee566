import java.io.File;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import net.openhft.chronicle.Chronicle;
import net.openhft.chronicle.ChronicleQueueBuilder;
import net.openhft.chronicle.ExcerptAppender;
import net.openhft.chronicle.ExcerptTailer;

/** The indexed chronicle of Chronicle 3, unchecked and not synchronous, as it is by default. */
final class IndexedChroniclePeer implements Peer {
    private static final VarHandle LONGS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.nativeOrder());

    private Chronicle chronicle;
    private ExcerptAppender appender;
    private ExcerptTailer tailer;
    private Source source;

    private void open(String dir, Source source) throws IOException {
        this.source = source;
        chronicle = ChronicleQueueBuilder.indexed(new File(dir, "chronicle")).dataBlockSize(512 << 20).build();
    }

    @Override
    public void openWriter(String dir, Source src) throws IOException {
        open(dir, src);
        appender = chronicle.createAppender();
    }

    @Override
    public void openReader(String dir, Source want) throws IOException {
        open(dir, want);
        tailer = chronicle.createTailer();
    }

    @Override
    public void write(int n) {
        for (int i = 0; i < n; i++) {
            appender.startExcerpt(source.size);
            put(source.messages[source.next()]);
            appender.finish();
        }
    }

    /** A small message goes in faster a word at a time. */
    private void put(byte[] message) {
        if (message.length > 64 || message.length % 8 != 0) {
            appender.write(message);
            return;
        }
        for (int at = 0; at < message.length; at += 8) {
            appender.writeLong((long) LONGS.get(message, at));
        }
    }

    @Override
    public int read(int n) {
        for (int i = 0; i < n; i++) {
            if (!tailer.nextIndex()) {
                return i;
            }
            source.checkLength(tailer.remaining());
            if (source.endsOnly) {
                source.checkEnds(tailer.readLong(0), tailer.readLong(source.size - 8));
            } else {
                tailer.readFully(source.copy);
                source.checkCopy();
            }
            tailer.finish();
        }
        return n;
    }

    @Override
    public void close() throws IOException {
        if (chronicle != null) {
            chronicle.close();
            chronicle = null;
        }
    }
}
