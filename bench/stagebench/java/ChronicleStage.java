package peer; // Chronicle cannot generate a method writer for an interface without a package

import java.io.BufferedReader;
import java.io.InputStreamReader;
import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.bytes.BytesIn;
import net.openhft.chronicle.bytes.BytesOut;
import net.openhft.chronicle.bytes.BytesStore;
import net.openhft.chronicle.bytes.MethodId;
import net.openhft.chronicle.bytes.MethodReader;
import net.openhft.chronicle.core.Jvm;
import net.openhft.chronicle.core.io.BackgroundResourceReleaser;
import net.openhft.chronicle.queue.ChronicleQueue;
import net.openhft.chronicle.queue.ExcerptAppender;
import net.openhft.chronicle.queue.ExcerptTailer;
import net.openhft.chronicle.queue.rollcycles.LargeRollCycles;
import net.openhft.chronicle.wire.BytesInBinaryMarshallable;
import net.openhft.chronicle.wire.DocumentContext;

/** Chronicle Queue's side of stagebench. Each line of input is a job, a count and a directory, and gets a line of nanoseconds a message. */
public final class ChronicleStage {
    private static final int MESSAGE_SIZE = 64;

    public static void main(String[] args) throws Exception {
        Jvm.setWarnExceptionHandler((logger, message, thrown) -> System.err.println(message + ": " + thrown));
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = jobs.readLine()) != null; ) {
            String[] job = line.split(" ", 3);
            int count = Integer.parseInt(job[1]);
            String figures = job[0].equals("stage") ? stage(job[2], count) : methods(job[2], count);
            BackgroundResourceReleaser.releasePendingResources(); // unmap now, not during the next run
            System.out.println(figures);
        }
    }

    /** Large blocks and a sparse index keep mapping and indexing out of the appends. */
    private static ChronicleQueue open(String dir) {
        return ChronicleQueue.singleBuilder(dir).blockSize(1L << 30).rollCycle(LargeRollCycles.HUGE_DAILY).build();
    }

    /** Chronicle makes its file on the first write, which is not to be timed. */
    private static ExcerptAppender appender(ChronicleQueue queue) {
        ExcerptAppender appender = queue.createAppender();
        try (DocumentContext metadata = appender.writingDocument(true)) {
            metadata.wire().bytes().writeLong(0);
        }
        return appender;
    }

    /** Copies a backlog to another queue. It keeps no place and never syncs, which a stage would have to. */
    private static String stage(String dir, int count) {
        try (ChronicleQueue in = open(dir + "/in"); ChronicleQueue out = open(dir + "/out")) {
            ExcerptAppender inputs = appender(in), outputs = appender(out);
            BytesStore<?, ?> message = BytesStore.nativeStoreFrom(new byte[MESSAGE_SIZE]);
            for (long i = 0; i < count; i++) {
                message.writeLong(0, i);
                inputs.writeBytes(message);
            }
            ExcerptTailer tailer = in.createTailer();
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) {
                copy(tailer, outputs);
            }
            double each = (double) (System.nanoTime() - start) / count;

            ExcerptTailer copies = out.createTailer();
            for (long i = 0; i < count; i++) {
                try (DocumentContext document = copies.readingDocument()) {
                    Bytes<?> bytes = document.wire().bytes();
                    if (bytes.readRemaining() != MESSAGE_SIZE || bytes.readLong() != i) {
                        throw new IllegalStateException("output " + i + " is wrong");
                    }
                }
            }
            return String.valueOf(each);
        }
    }

    private static void copy(ExcerptTailer tailer, ExcerptAppender outputs) {
        try (DocumentContext document = tailer.readingDocument()) {
            outputs.writeBytes(document.wire().bytes());
        }
    }

    /** Chronicle's fastest kind of argument: bare bytes without field names, written by hand. */
    public static final class Order extends BytesInBinaryMarshallable {
        long id, account, symbol, price, quantity;
        int side, venue;

        @Override
        public void writeMarshallable(BytesOut<?> out) {
            out.writeLong(id).writeLong(account).writeLong(symbol).writeLong(price).writeLong(quantity).writeInt(side).writeInt(venue);
        }

        @Override
        public void readMarshallable(BytesIn<?> in) {
            id = in.readLong();
            account = in.readLong();
            symbol = in.readLong();
            price = in.readLong();
            quantity = in.readLong();
            side = in.readInt();
            venue = in.readInt();
        }
    }

    public interface Orders {
        @MethodId(1)
        void order(Order order);
    }

    /** Counts the orders that come in order. */
    public static final class Tally implements Orders {
        long count;

        @Override
        public void order(Order order) {
            if (order.id == count && order.venue == 2) {
                count += order.quantity;
            }
        }
    }

    private static String methods(String dir, int count) {
        try (ChronicleQueue queue = open(dir)) {
            Orders writer = appender(queue).methodWriter(Orders.class);
            Order order = new Order();
            long start = System.nanoTime();
            for (int i = 0; i < count; i++) {
                order.id = i;
                order.account = 7;
                order.symbol = 0x454d4341;
                order.price = 10_000;
                order.quantity = 1;
                order.side = 1;
                order.venue = 2;
                writer.order(order);
            }
            double writing = (double) (System.nanoTime() - start) / count;

            Tally tally = new Tally();
            MethodReader reader = queue.createTailer().methodReader(tally);
            start = System.nanoTime();
            while (reader.readOne()) {}
            double reading = (double) (System.nanoTime() - start) / count;

            if (tally.count != count) {
                throw new IllegalStateException(tally.count + " orders came back");
            }
            // Where Chronicle cannot compile its own writer and reader, it falls back on reflection, which would not be a fair figure.
            if (java.lang.reflect.Proxy.isProxyClass(writer.getClass()) || reader.getClass().getSimpleName().equals("VanillaMethodReader")) {
                throw new IllegalStateException("Chronicle did not generate its method writer and reader: " + writer.getClass() + ", " + reader.getClass());
            }
            return writing + " " + reading + " " + (writing + reading);
        }
    }
}
