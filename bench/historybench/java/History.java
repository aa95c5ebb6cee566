import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.core.io.BackgroundResourceReleaser;
import net.openhft.chronicle.queue.*;
import net.openhft.chronicle.wire.DocumentContext;

/**
 * "write DIR COUNT" writes orders as BinaryWire. "print ARGS" is ChronicleReaderMain. "read DIR" reads the whole
 * queue for each line of its input, and answers with the nanoseconds that took and the sum of what it looked at.
 */
public final class History {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("print")) {
            ChronicleReaderMain.main(Arrays.copyOfRange(args, 1, args.length));
            return;
        }
        if (args[0].equals("write")) {
            try (ChronicleQueue queue = open(args[1])) {
                write(queue.createAppender(), Integer.parseInt(args[2]));
            }
            return;
        }
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        while (in.readLine() != null) {
            long took, sum;
            try (ChronicleQueue queue = open(args[1])) {
                long start = System.nanoTime();
                sum = read(queue);
                took = System.nanoTime() - start;
            }
            BackgroundResourceReleaser.releasePendingResources(); // unmap now, not during the next run
            System.out.println(took + " " + sum);
        }
    }

    private static ChronicleQueue open(String dir) {
        return ChronicleQueue.singleBuilder(dir).blockSize(1L << 30).build();
    }

    private static void write(ExcerptAppender appender, int count) {
        String[] symbols = {"EURUSD", "GBPUSD", "USDJPY", "XAUUSD"};
        for (int i = 0; i < count; i++) {
            int n = i;
            try (DocumentContext document = appender.writingDocument()) {
                document.wire().write("order").marshallable(order -> order
                    .write("id").int64(n).write("symbol").text(symbols[n % 4]).write("side").text(n % 3 == 0 ? "BUY" : "SELL")
                    .write("price").float64((100_000 + n % 9973) / 1e4).write("quantity").int32(n % 1000));
            }
        }
    }

    /** Looks at the length and at both ends of each message. */
    private static long read(ChronicleQueue queue) {
        long sum = 0;
        try (ExcerptTailer tailer = queue.createTailer()) {
            while (true) {
                try (DocumentContext document = tailer.readingDocument()) {
                    if (!document.isPresent()) {
                        return sum;
                    }
                    Bytes<?> bytes = document.wire().bytes();
                    sum += bytes.readRemaining() + bytes.readUnsignedByte(bytes.readPosition()) + bytes.readUnsignedByte(bytes.readLimit() - 1);
                }
            }
        }
    }
}
