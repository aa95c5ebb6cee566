import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** Answers the driver's commands for one Peer. The Go package worker describes them. */
public final class Worker {
    /** Short calls let the JIT compile a peer's loop whole, and not just by on-stack replacement. */
    private static final int CHUNK = 1024;

    private record Command(String op, int size, int count, long start, long interval,
                           boolean endsOnly, boolean sampled, String path) {
        static Command parse(String line) {
            String[] f = line.split("[ \t]", 8);
            return new Command(f[0], Integer.parseInt(f[1]), Integer.parseInt(f[2]), Long.parseLong(f[3]),
                Long.parseLong(f[4]), Boolean.parseBoolean(f[5]), Boolean.parseBoolean(f[6]), f[7]);
        }
    }

    private final Peer peer;
    private boolean follow;
    private ByteBuffer samples = ByteBuffer.allocateDirect(0);

    private Worker(Peer peer) {
        this.peer = peer;
    }

    public static void main(String[] args) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err); // what a peer prints is no answer
        Worker worker = new Worker((Peer) Class.forName(args[0]).getDeclaredConstructor().newInstance());
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            try {
                answers.println(worker.answer(Command.parse(line)));
            } catch (Exception e) {
                answers.println("error " + e.toString().replace('\n', ' '));
            }
        }
        worker.peer.close();
        System.exit(0);
    }

    private String answer(Command c) throws Exception {
        if (c.sampled && samples.capacity() < 4 * c.count) {
            samples = ByteBuffer.allocateDirect(4 * c.count).order(ByteOrder.LITTLE_ENDIAN); // zeroed, so touched
        }
        spinUntil(c.start);
        long start = System.nanoTime();
        switch (c.op) {
            case "writer" -> peer.openWriter(c.path, new Source(c.size, c.endsOnly));
            case "reader", "follower" -> {
                follow = c.op.equals("follower");
                peer.openReader(c.path, new Source(c.size, c.endsOnly));
            }
            case "write" -> write(c.count);
            case "sync" -> { } // no Java peer syncs
            case "read" -> read(c.count);
            case "send", "receive" -> pace(c);
            case "close" -> peer.close();
            default -> throw new IllegalArgumentException("unknown op " + c.op);
        }
        long end = System.nanoTime();
        if (!c.path.isEmpty() && (c.op.equals("send") || c.op.equals("receive"))) {
            saveSamples(c);
        } else if (c.op.equals("read") && !follow && peer.read(1) != 0) {
            throw new IllegalStateException("more than " + c.count + " messages");
        }
        return "ok " + start + " " + end;
    }

    private void write(int count) throws Exception {
        for (; count > 0; count -= CHUNK) {
            peer.write(Math.min(count, CHUNK));
        }
    }

    private void read(int count) throws Exception {
        while (count > 0) {
            int got = peer.read(Math.min(count, CHUNK));
            if (got == 0 && !follow) {
                throw new IllegalStateException("no more messages");
            }
            count -= got;
        }
    }

    private void pace(Command c) throws Exception {
        boolean sending = c.op.equals("send");
        for (int from = 0; from < c.count; from += CHUNK) {
            pace(c, sending, from, Math.min(c.count, from + CHUNK));
        }
    }

    private void pace(Command c, boolean sending, int from, int to) throws Exception {
        for (int i = from; i < to; i++) {
            long due = c.start + i * c.interval;
            if (sending) {
                spinUntil(due);
                peer.write(1);
            } else {
                read(1);
            }
            samples.putInt(4 * i, (int) Math.min(System.nanoTime() - due, 0xffffffffL));
        }
    }

    private void saveSamples(Command c) throws Exception {
        try (FileChannel file = FileChannel.open(Path.of(c.path), StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
            for (ByteBuffer left = samples.slice(0, 4 * c.count); left.hasRemaining(); ) {
                file.write(left);
            }
        }
    }

    private static void spinUntil(long time) {
        while (System.nanoTime() < time) {
            // A pause instruction would make the sender late.
        }
    }
}
