package interop;

import java.io.File;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.CRC32;
import net.openhft.chronicle.queue.*;
import net.openhft.chronicle.queue.impl.single.*;
import net.openhft.chronicle.wire.*;

/**
 * Writes random queues with the real Chronicle Queue, of version 4 or 5, and says what its own tailer reads from them.
 *
 * <p>Each argument is one queue: DIR,ROLL_CYCLE,EPOCH,SEED,CYCLES,MESSAGES,LARGEST,INDEX_SPACING,PAUSE_MILLIS.
 * Each cycle gets up to MESSAGES messages. A spacing of 0 keeps the roll cycle's own index.
 * DIR.txt then gets a line "message INDEX CYCLE_START LENGTH CRC32 JSON" for each message, with "-" as the JSON of raw
 * bytes, and a line "tailer NAME MESSAGES_READ" for each named tailer.
 */
public final class Interop {
    public interface Orders {
        void place(String symbol, long quantity, double price);

        void cancel(long id);
    }

    public static final class Order implements Marshallable {
        String symbol;
        long quantity;
    }

    private static final String[] PIECES = {"a", "Z", "7", " ", "\"", "\\", "\n", "\u0000", "\u00e9", "\u20ac", "\ud83d\ude00", "order"};
    private static Random random;

    public static void main(String[] args) throws Exception {
        for (String arg : args) {
            write(arg.split(","));
        }
        System.exit(0);
    }

    private static void write(String[] spec) throws Exception {
        RollCycle cycle = rollCycle(spec[1]);
        long epoch = Long.parseLong(spec[2]);
        random = new Random(Long.parseLong(spec[3]));
        int cycles = Integer.parseInt(spec[4]), messages = Integer.parseInt(spec[5]), largest = Integer.parseInt(spec[6]);
        int spacing = Integer.parseInt(spec[7]), pause = Integer.parseInt(spec[8]);
        long length = ((Number) call(cycle, "lengthInMillis", "length")).longValue();

        AtomicLong now = new AtomicLong(1_700_000_000_000L);
        SingleChronicleQueueBuilder builder = SingleChronicleQueueBuilder.binary(new File(spec[0]));
        builder.rollCycle(cycle);
        builder.epoch(epoch);
        builder.blockSize(Math.max(256 << 10, 8 * largest));
        builder.timeProvider(now::get);
        if (spacing > 0) {
            builder.indexSpacing(spacing);
            builder.indexCount(32);
        }
        List<String> expected = new ArrayList<>();
        try (SingleChronicleQueue queue = builder.build(); PrintStream out = new PrintStream(spec[0] + ".txt", "UTF-8")) {
            ExcerptAppender appender = (ExcerptAppender) call(queue, "createAppender", "acquireAppender");
            Orders orders = appender.methodWriterBuilder(Orders.class).get();
            for (int c = 0; c < cycles; c++) {
                now.addAndGet(length * (1 + random.nextInt(3)));
                for (int n = messages - random.nextInt(messages / 2 + 1); n > 0; n--) {
                    expected.add(append(appender, orders, largest));
                    Thread.sleep(pause);
                }
            }
            ExcerptTailer tailer = queue.createTailer();
            for (String json : expected) {
                try (DocumentContext document = tailer.readingDocument()) {
                    byte[] bytes = new byte[(int) document.wire().bytes().readRemaining()];
                    document.wire().bytes().read(bytes);
                    CRC32 crc = new CRC32();
                    crc.update(bytes);
                    long start = epoch + length * cycle.toCycle(document.index());
                    out.println("message " + Long.toUnsignedString(document.index()) + " " + start + " " + bytes.length + " " + crc.getValue() + " " + json);
                }
            }
            nameTailer(queue, "fresh", 0, out);
            nameTailer(queue, "halfway", expected.size() / 2, out);
            nameTailer(queue, "done", expected.size(), out);
        }
    }

    private static void nameTailer(SingleChronicleQueue queue, String name, int count, PrintStream out) throws Exception {
        ExcerptTailer tailer;
        try {
            tailer = (ExcerptTailer) queue.getClass().getMethod("createTailer", String.class).invoke(queue, name);
        } catch (NoSuchMethodException e) {
            return; // version 4 has no named tailers
        }
        for (int i = 0; i < count; i++) {
            tailer.readingDocument().close();
        }
        out.println("tailer " + name + " " + count);
    }

    /** Appends one random message, and returns it as JSON. */
    private static String append(ExcerptAppender appender, Orders orders, int largest) {
        if (random.nextInt(20) == 0) {
            try (DocumentContext metadata = appender.writingDocument(true)) {
                metadata.wire().write("note").text("not a message");
            }
        }
        int kind = random.nextInt(10);
        if (kind == 0) {
            String symbol = text();
            long quantity = integer();
            double price = random.nextInt(100_000) / 100.0;
            orders.place(symbol, quantity, price);
            return "{\"place\":[" + quote(symbol) + "," + quantity + "," + price + "]}";
        }
        if (kind == 1) {
            long id = integer();
            orders.cancel(id);
            return "{\"cancel\":" + id + "}";
        }
        try (DocumentContext document = appender.writingDocument()) {
            Wire wire = document.wire();
            switch (kind) {
                case 2:
                case 3:
                    byte[] raw = new byte[1 + random.nextInt(1 + random.nextInt(largest))];
                    random.nextBytes(raw);
                    raw[0] = 'r';
                    wire.bytes().write(raw);
                    return "-";
                case 4:
                    String text = text();
                    wire.getValueOut().text(text);
                    return quote(text);
                case 5:
                    return "[{\"again\":" + value(wire.write("again"), 0) + "},{\"again\":" + value(wire.write("again"), 0) + "}]";
                default:
                    return fields(wire, 0);
            }
        }
    }

    private static String fields(WireOut wire, int depth) {
        StringJoiner json = new StringJoiner(",", "{", "}");
        for (int i = random.nextInt(4); i >= 0; i--) {
            String name = (random.nextInt(8) == 0 ? "aFieldWhoseNameIsTooLongForTheShortCode" : "f") + i;
            json.add(quote(name) + ":" + value(wire.write(name), depth));
        }
        return json.toString();
    }

    /** Writes one random value, and returns it as JSON. */
    private static String value(ValueOut out, int depth) {
        StringJoiner json = new StringJoiner(",");
        switch (random.nextInt(depth < 3 ? 15 : 12)) {
            case 0:
            case 1:
                long n = integer();
                out.int64(n);
                return Long.toString(n);
            case 2:
                double[] doubles = {random.nextInt() / 1e2, random.nextInt() / 1e4, random.nextInt() / 1e6, random.nextGaussian(), random.nextFloat(), 1e300, -1e-300};
                double d = doubles[random.nextInt(doubles.length)];
                out.float64(d);
                return BigDecimal.valueOf(d).toString();
            case 3:
                double odd = new double[] {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY}[random.nextInt(3)];
                out.float64(odd);
                return quote(Double.toString(odd));
            case 4:
            case 5:
                String text = text();
                out.text(text);
                return quote(text);
            case 6:
                Boolean flag = new Boolean[] {true, false, null}[random.nextInt(3)];
                out.bool(flag);
                return String.valueOf(flag);
            case 7:
                UUID uuid = new UUID(random.nextLong(), random.nextLong());
                out.uuid(uuid);
                return quote(uuid.toString());
            case 8:
                LocalDate date = LocalDate.ofEpochDay(random.nextInt(30_000));
                if (random.nextBoolean()) {
                    out.date(date);
                    return quote(date.toString());
                }
                out.dateTime(date.atTime(9, 30));
                return quote(date.atTime(9, 30).toString());
            case 9:
                byte[] bytes = new byte[random.nextInt(random.nextInt(10) == 0 ? 300 : 9)];
                random.nextBytes(bytes);
                out.bytes(bytes);
                return "{\"@bytes\":\"" + Base64.getEncoder().encodeToString(bytes) + "\"}";
            case 10:
                Order order = new Order();
                order.symbol = text();
                order.quantity = integer();
                out.typedMarshallable(order);
                return "{\"@interop.Interop$Order\":{\"symbol\":" + quote(order.symbol) + ",\"quantity\":" + order.quantity + "}}";
            case 11:
                int key = random.nextInt(1000);
                out.marshallable(Collections.singletonMap(key, "v"), Integer.class, String.class, true);
                return "{\"" + key + "\":\"v\"}";
            case 12:
                out.sequence(list -> {
                    for (int i = random.nextInt(4); i > 0; i--) {
                        json.add(value(list, depth + 1));
                    }
                });
                return "[" + json + "]";
            default:
                out.marshallable((WriteMarshallable) wire -> json.add(fields(wire, depth + 1)));
                return json.toString();
        }
    }

    private static long integer() {
        long[] edges = {0, -1, Long.MIN_VALUE, Long.MAX_VALUE, 1L << random.nextInt(63)};
        return random.nextInt(4) == 0 ? edges[random.nextInt(edges.length)] : random.nextLong() >> random.nextInt(64);
    }

    private static String text() {
        StringBuilder text = new StringBuilder();
        for (int i = random.nextInt(random.nextInt(8) == 0 ? 90 : 8); i > 0; i--) {
            text.append(PIECES[random.nextInt(PIECES.length)]);
        }
        return text.toString();
    }

    private static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            json.append(c < ' ' || c > '~' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : c);
        }
        return json.append('"').toString();
    }

    /** Finds a roll cycle by name. The releases keep them in different classes. */
    private static RollCycle rollCycle(String name) {
        for (String type : new String[] {"RollCycles", "rollcycles.LegacyRollCycles", "rollcycles.LargeRollCycles", "rollcycles.SparseRollCycles", "rollcycles.TestRollCycles"}) {
            try {
                return (RollCycle) Class.forName("net.openhft.chronicle.queue." + type).getField(name).get(null);
            } catch (ReflectiveOperationException e) {
                // Try the next class.
            }
        }
        throw new IllegalArgumentException("no roll cycle " + name);
    }

    /** Calls a method that the releases have under different names. */
    private static Object call(Object target, String name, String olderName) throws Exception {
        try {
            return target.getClass().getMethod(name).invoke(target);
        } catch (NoSuchMethodException e) {
            return target.getClass().getMethod(olderName).invoke(target);
        }
    }
}
