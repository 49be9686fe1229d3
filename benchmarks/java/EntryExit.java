import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import java.util.List;
import java.util.Scanner;

/** For each line of input, times that many entries under one rate rule. A block ends the run. */
public class EntryExit {
    public static void main(String[] args) throws Exception {
        FlowRuleManager.loadRules(List.of(new FlowRule("bench").setCount(1e9)));
        Scanner input = new Scanner(System.in);
        while (input.hasNextInt()) {
            int calls = input.nextInt();
            long began = System.nanoTime();
            enter(calls);
            System.out.println("ns " + (System.nanoTime() - began) / (double) calls);
        }
        System.exit(0);
    }

    static void enter(int calls) throws Exception {
        for (int i = 0; i < calls; i++) {
            SphU.entry("bench").exit();
        }
    }
}
