import java.util.Arrays;
import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;
import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.bytes.BytesStore;
import net.openhft.chronicle.queue.ChronicleQueue;
import net.openhft.chronicle.queue.ExcerptAppender;
import net.openhft.chronicle.queue.ExcerptTailer;
import net.openhft.chronicle.queue.rollcycles.LargeRollCycles;
import net.openhft.chronicle.wire.DocumentContext;

/** One of Chronicle Queue's processes in sharedbench, whose main.go describes the commands. It has the settings of ChronicleQueuePeer. */
public final class TwoWriters {
    private static final int MESSAGE_SIZE = 64;

    public static void main(String[] args) {
        try (ChronicleQueue queue = ChronicleQueue.singleBuilder(args[0]).blockSize(1L << 30).rollCycle(LargeRollCycles.HUGE_DAILY).build()) {
            Scanner commands = new Scanner(System.in);
            if (args[1].equals("read")) {
                read(queue.createTailer(), commands);
            } else {
                write(queue.createAppender(), Long.parseLong(args[1]), commands);
            }
        }
    }

    private static void write(ExcerptAppender appender, long writer, Scanner commands) {
        BytesStore<?, ?> message = BytesStore.nativeStoreFrom(new byte[MESSAGE_SIZE]);
        message.writeLong(16, writer);
        System.out.println("ready");
        for (long next = 0; commands.hasNext(); System.out.println("done")) {
            boolean paced = commands.next().equals("paced");
            message.writeLong(0, 0);
            for (int n = commands.nextInt(); n > 0; n--) {
                if (paced) {
                    LockSupport.parkNanos(1_000_000);
                }
                append(appender, message, paced ? System.nanoTime() : 0, next++);
            }
        }
    }

    private static void append(ExcerptAppender appender, BytesStore<?, ?> message, long time, long number) {
        message.writeLong(0, time);
        message.writeLong(8, number);
        appender.writeBytes(message);
    }

    private static void read(ExcerptTailer tailer, Scanner commands) {
        long[] next = new long[2];
        System.out.println("ready");
        for (; commands.hasNext(); System.out.println()) {
            commands.next();
            long[][] delays = new long[2][100_000];
            int[] timed = new int[2];
            for (int n = commands.nextInt(); n > 0; ) {
                if (readOne(tailer, next, delays, timed)) {
                    n--;
                }
            }
            for (int writer = 0; writer < 2 && timed[writer] > 0; writer++) {
                Arrays.sort(delays[writer], 0, timed[writer]);
                System.out.print(delays[writer][timed[writer] / 2] + " " + delays[writer][timed[writer] * 99 / 100] + " ");
            }
        }
    }

    private static boolean readOne(ExcerptTailer tailer, long[] next, long[][] delays, int[] timed) {
        try (DocumentContext document = tailer.readingDocument()) {
            if (!document.isPresent()) {
                return false;
            }
            Bytes<?> message = document.wire().bytes();
            long length = message.readRemaining(), sent = message.readLong(), number = message.readLong();
            int writer = (int) message.readLong();
            if (sent != 0) {
                delays[writer][timed[writer]++] = System.nanoTime() - sent;
            }
            if (length != MESSAGE_SIZE || number != next[writer]++) {
                throw new IllegalStateException("message " + number + " of writer " + writer + " is wrong or out of order");
            }
            return true;
        }
    }
}
