import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Random;

/** The twin of the Go load.Source: a cycle of random messages of at least eight bytes. */
final class Source {
    static final int DISTINCT = 61;

    final int size;
    final boolean endsOnly;
    final byte[][] messages = new byte[DISTINCT][];
    /** Messages from this one on repeat the first ones, so that large ones stay in the cache as the Go ones do. */
    final int made;
    /** Where a reader puts a message for checkCopy. */
    final byte[] copy;

    private final long[] heads = new long[DISTINCT];
    private final long[] tails = new long[DISTINCT];
    private int next;

    Source(int size, boolean endsOnly) {
        this.size = size;
        this.endsOnly = endsOnly;
        copy = new byte[size];
        Random random = new Random(1);
        made = size > 64 ? 3 : DISTINCT;
        for (int i = 0; i < DISTINCT; i++) {
            if (i < made) {
                random.nextBytes(messages[i] = new byte[size]);
            } else {
                messages[i] = messages[i % made];
            }
            ByteBuffer words = ByteBuffer.wrap(messages[i]).order(ByteOrder.nativeOrder());
            heads[i] = words.getLong(0);
            tails[i] = words.getLong(size - 8);
        }
    }

    /** Returns the place in messages of the next one. */
    int next() {
        int i = next;
        next = i + 1 == DISTINCT ? 0 : i + 1;
        return i;
    }

    void checkLength(long length) {
        require(length == size);
    }

    void checkEnds(long head, long tail) {
        int i = next();
        require(head == heads[i] && tail == tails[i]);
    }

    void checkCopy() {
        require(Arrays.equals(copy, messages[next()]));
    }

    private static void require(boolean right) {
        if (!right) {
            throw new IllegalStateException("wrong message");
        }
    }
}
