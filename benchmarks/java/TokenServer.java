import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.flow.rule.ClusterParamFlowRuleManager;
import com.alibaba.csp.sentinel.cluster.server.SentinelDefaultTokenServer;
import com.alibaba.csp.sentinel.cluster.server.config.ClusterServerConfigManager;
import com.alibaba.csp.sentinel.cluster.server.config.ServerFlowConfig;
import com.alibaba.csp.sentinel.cluster.server.config.ServerTransportConfig;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.param.ParamFlowRule;
import com.alibaba.fastjson.JSON;
import java.util.Set;

/** Sentinel's token server. Arguments: port, namespace, flow rules and parameter rules as JSON. */
public class TokenServer {
    public static void main(String[] args) throws Exception {
        SentinelDefaultTokenServer server = new SentinelDefaultTokenServer();
        ClusterServerConfigManager.loadGlobalTransportConfig(
                new ServerTransportConfig().setPort(Integer.parseInt(args[0])).setIdleSeconds(600));
        ClusterServerConfigManager.loadServerNamespaceSet(Set.of(args[1]));
        ClusterServerConfigManager.loadGlobalFlowConfig(new ServerFlowConfig().setMaxAllowedQps(1e9));
        ClusterFlowRuleManager.loadRules(args[1], JSON.parseArray(args[2], FlowRule.class));
        ClusterParamFlowRuleManager.loadRules(args[1], JSON.parseArray(args[3], ParamFlowRule.class));
        server.start();
        Thread.currentThread().join();
    }
}
