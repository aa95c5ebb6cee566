/** One Java contender. It has its own JVM, so every call on it is monomorphic. */
interface Peer {
    void openWriter(String dir, Source src) throws Exception;

    void openReader(String dir, Source want) throws Exception;

    /** Appends the next n messages. */
    void write(int n) throws Exception;

    /** Reads and checks up to n messages without waiting, and returns how many. */
    int read(int n) throws Exception;

    /** Closes whatever is open. */
    void close() throws Exception;
}
