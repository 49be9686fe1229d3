import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.cluster.ClusterStateManager;
import com.alibaba.csp.sentinel.cluster.TokenResult;
import com.alibaba.csp.sentinel.cluster.client.ClusterTokenClient;
import com.alibaba.csp.sentinel.cluster.client.TokenClientProvider;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientAssignConfig;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientConfig;
import com.alibaba.csp.sentinel.cluster.client.config.ClusterClientConfigManager;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRuleManager;
import com.alibaba.fastjson.JSON;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Scanner;

/**
 * Sentinel's token client, driven a line at a time. Arguments: port, time-out in milliseconds, flow
 * rules and parameter rules as JSON. Each answer is a line that starts with "=".
 *
 * <pre>
 * flow ID COUNT PRIORITIZED     status, remaining, wait
 * param ID COUNT TYPE:VALUE...  the same
 * entry RESOURCE TYPE:VALUE...  1 if SphU.entry lets it in, else 0
 * time ID CALLS                 mean and median nanoseconds of the calls that were granted
 * </pre>
 */
public class TokenClient {
    public static void main(String[] args) throws Exception {
        FlowRuleManager.loadRules(JSON.parseArray(args[2], FlowRule.class));
        ParamFlowRuleManager.loadRules(JSON.parseArray(args[3], ParamFlowRule.class));
        ClusterClientConfigManager.applyNewConfig(
                new ClusterClientConfig().setRequestTimeout(Integer.parseInt(args[1])));
        ClusterClientConfigManager.applyNewAssignConfig(
                new ClusterClientAssignConfig("127.0.0.1", Integer.parseInt(args[0])));
        ClusterStateManager.applyState(ClusterStateManager.CLUSTER_CLIENT);
        ClusterTokenClient client = TokenClientProvider.getClient();
        while (client.requestToken(Long.MAX_VALUE, 1, false).getStatus() != 3) {
            Thread.sleep(50);
        }
        for (Scanner lines = new Scanner(System.in, "UTF-8"); lines.hasNextLine(); ) {
            System.out.println("= " + answer(client, lines.nextLine().split(" ")));
        }
        System.exit(0);
    }

    static String answer(ClusterTokenClient client, String[] words) {
        if (words[0].equals("entry")) {
            try {
                Object[] values = values(words, 2).toArray();
                SphU.entry(words[1], EntryType.OUT, 1, values).exit(1, values);
                return "1";
            } catch (BlockException blocked) {
                return "0";
            }
        }
        long id = Long.parseLong(words[1]);
        int count = Integer.parseInt(words[2]);
        if (words[0].equals("time")) {
            return time(client, id, count);
        }
        TokenResult result = words[0].equals("flow")
                ? client.requestToken(id, count, words[3].equals("1"))
                : client.requestParamToken(id, count, values(words, 3));
        return result.getStatus() + " " + result.getRemaining() + " " + result.getWaitInMs();
    }

    /** The client loses a few quick replies and waits out its time-out; those are left out. */
    static String time(ClusterTokenClient client, long id, int calls) {
        long[] took = new long[calls];
        int granted = 0;
        for (int call = 0; call < calls; call++) {
            long began = System.nanoTime();
            if (client.requestToken(id, 1, false).getStatus() == 0) {
                took[granted++] = System.nanoTime() - began;
            }
        }
        Arrays.sort(took, 0, granted);
        return Arrays.stream(took).sum() / granted + " " + took[granted / 2];
    }

    static List<Object> values(String[] words, int first) {
        List<Object> values = new ArrayList<>();
        for (String word : Arrays.copyOfRange(words, first, words.length)) {
            String[] parts = word.split(":", 2);
            switch (parts[0]) {
                case "int": values.add(Integer.valueOf(parts[1])); break;
                case "long": values.add(Long.valueOf(parts[1])); break;
                case "byte": values.add(Byte.valueOf(parts[1])); break;
                case "short": values.add(Short.valueOf(parts[1])); break;
                case "double": values.add(Double.valueOf(parts[1])); break;
                case "float": values.add(Float.valueOf(parts[1])); break;
                case "boolean": values.add(Boolean.valueOf(parts[1])); break;
                default: values.add(parts[1]);
            }
        }
        return values;
    }
}
