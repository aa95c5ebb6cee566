import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.RethrowingErrorHandler;
import io.aeron.Subscription;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.FragmentHandler;
import java.util.concurrent.locks.LockSupport;
import org.agrona.CloseHelper;
import org.agrona.DirectBuffer;

/**
 * Aeron IPC. The media driver lives in the writer's process and has no spinning thread, which
 * would take a core from the writer or the reader: the writer runs it when it is held back, and a
 * sleepy thread runs it otherwise.
 */
class AeronPeer implements Peer {
    private static final int STREAM = 1;
    /** Terms of 1 MiB stay in the cache, and measure a little faster than the default of 64 MiB. */
    private static final String CHANNEL = "aeron:ipc?mtu=8k|term-length=1m";

    final BufferClaim claim = new BufferClaim();
    Source source;
    ExclusivePublication publication;
    Image image;

    private final FragmentHandler handler = (buffer, offset, length, header) -> check(buffer, offset, length);
    private MediaDriver driver;
    private Aeron aeron;

    private void connect(String dir, Source source) {
        this.source = source;
        aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(dir + "/aeron").preTouchMappedMemory(true)
            .subscriberErrorHandler(new RethrowingErrorHandler())); // or poll would swallow a failed check
    }

    @Override
    public void openWriter(String dir, Source src) {
        MediaDriver launched = MediaDriver.launch(new MediaDriver.Context()
            .aeronDirectoryName(dir + "/aeron")
            .threadingMode(ThreadingMode.INVOKER)
            .termBufferSparseFile(false)
            .dirDeleteOnShutdown(true));
        driver = launched;
        Thread runner = new Thread(() -> {
            while (runDriver(launched)) {
                LockSupport.parkNanos(10_000_000);
            }
        });
        runner.setDaemon(true);
        runner.start();
        connect(dir, src);
        publication = aeron.addExclusivePublication(CHANNEL, STREAM);
    }

    /** Gives the driver one turn, or returns false if it has been closed. */
    private synchronized boolean runDriver(MediaDriver which) {
        if (driver != which) {
            return false;
        }
        driver.sharedAgentInvoker().invoke();
        return true;
    }

    @Override
    public void openReader(String dir, Source want) {
        connect(dir, want);
        Subscription subscription = aeron.addSubscription(CHANNEL, STREAM);
        while (subscription.hasNoImages()) {
            LockSupport.parkNanos(1_000_000);
        }
        image = subscription.imageAtIndex(0);
    }

    final void claim(int length) {
        for (long result; (result = publication.tryClaim(length, claim)) < 0; ) {
            if (result == Publication.CLOSED || result == Publication.MAX_POSITION_EXCEEDED) {
                throw new IllegalStateException(Publication.errorString(result));
            }
            runDriver(driver);
        }
    }

    @Override
    public void write(int n) {
        for (int i = 0; i < n; i++) {
            claim(source.size);
            claim.buffer().putBytes(claim.offset(), source.messages[source.next()]);
            claim.commit();
        }
    }

    @Override
    public int read(int n) {
        return image.poll(handler, n);
    }

    final void check(DirectBuffer buffer, int offset, int length) {
        source.checkLength(length);
        if (source.endsOnly) {
            source.checkEnds(buffer.getLong(offset), buffer.getLong(offset + length - 8));
        } else {
            buffer.getBytes(offset, source.copy);
            source.checkCopy();
        }
    }

    @Override
    public void close() {
        CloseHelper.close(aeron);
        synchronized (this) {
            CloseHelper.close(driver);
            driver = null;
        }
    }
}
