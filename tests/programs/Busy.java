import java.util.*;
import java.util.concurrent.*;

/** Sorts, hashes and allocates on two threads, with naps between, for a line of input; then waits for the next. */
public class Busy {
	static int fibonacci(int n) {
		return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	}

	static long work() throws InterruptedException {
		long sum = 0;
		for (long end = System.nanoTime() + 1_500_000_000L; System.nanoTime() < end; Thread.sleep(1)) {
			Map<String, Integer> counts = new TreeMap<>();
			for (int i = 0; i < 5000; i++)
				counts.merge(Integer.toHexString(i * 31 % 1000), 1, Integer::sum);
			sum += counts.size() + fibonacci(24);
		}
		return sum;
	}

	public static void main(String[] arguments) throws Exception {
		ExecutorService pool = Executors.newFixedThreadPool(1);
		System.out.println("ready");
		for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
			Future<Long> other = pool.submit(Busy::work);
			System.out.println(work() + other.get());
		}
	}
}
