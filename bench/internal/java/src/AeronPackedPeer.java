import io.aeron.logbuffer.FragmentHandler;
import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;

/** Aeron IPC with batches of the harness's own: each Aeron message is full of length-prefixed ones. */
final class AeronPackedPeer extends AeronPeer {
    private final FragmentHandler handler = (buffer, offset, length, header) -> unpack(buffer, offset, offset + length);
    private int unpacked;

    @Override
    public void write(int n) {
        int step = 4 + source.size;
        while (n > 0) {
            int count = Math.min(n, publication.maxPayloadLength() / step);
            claim(count * step);
            MutableDirectBuffer buffer = claim.buffer();
            for (int i = 0, at = claim.offset(); i < count; i++, at += step) {
                buffer.putInt(at, source.size);
                buffer.putBytes(at + 4, source.messages[source.next()]);
            }
            claim.commit();
            n -= count;
        }
    }

    /** Reads one whole batch, whatever n is. */
    @Override
    public int read(int n) {
        unpacked = 0;
        image.poll(handler, 1);
        return unpacked;
    }

    private void unpack(DirectBuffer buffer, int at, int end) {
        for (; at < end; unpacked++) {
            int length = buffer.getInt(at);
            check(buffer, at + 4, length);
            at += 4 + length;
        }
    }
}
