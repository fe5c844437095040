package check

import "fmt"

// A Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // pmcd drops the agent, or clients and archives get wrong data
	Warning Severity = "warning" // it works, but not well
	Note    Severity = "note"
)

// A Rule is one kind of finding.
type Rule struct {
	Name     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Fix      string   `json:"fix"`
}

// A Finding is one breach of a rule. Subject and Problem may quote the agent.
type Finding struct {
	Rule
	Subject string `json:"subject"` // a metric's name, "indom D.S" or "agent"
	Problem string `json:"problem"`
}

// String renders f on two lines.
func (f Finding) String() string {
	return fmt.Sprintf("%s [%s] %s: %s\nfix: %s", f.Severity, f.Name, f.Subject, f.Problem, f.Fix)
}

var rules []Rule

// RuleNames returns the name of every rule.
func RuleNames() []string {
	names := make([]string, len(rules))
	for i, r := range rules {
		names[i] = r.Name
	}
	return names
}

func rule(name string, severity Severity, fix string) Rule {
	rules = append(rules, Rule{name, severity, fix})
	return rules[len(rules)-1]
}

var (
	ruleStart = rule("start", Error,
		"Read the agent's log. It must shake hands, and then finish starting, with the arguments given after --.")
	ruleHandshake = rule("handshake", Error,
		"Connect first and do slow work afterwards. In Go, move that work into the function given to Agent.Main.")
	ruleHandshakeMargin = rule("handshake-margin", Warning,
		"Connect first and do slow work afterwards, or a busy machine will miss pmcd's limit.")
	ruleReady = rule("ready", Error,
		"Stop announcing readiness unasked (Agent.StartsNotReady in Go), or put notready on the agent's line in pmcd.conf and check with --notready.")
	ruleDropped = rule("dropped", Error,
		"Give each request one well-formed answer in time, and send nothing else. Print to standard error only, and report a timeout as PM_ERR_AGAIN.")
	ruleSlow = rule("slow", Warning,
		"Collect in the background and answer from memory: every client of pmcd waits while one agent works.")
	ruleAnswer = rule("answer", Error,
		"Answer exactly what was asked: the same ids in the same order, repeats included, with consistent counts.")
	ruleUnknown = rule("unknown", Error,
		"Refuse what the agent does not have, with PM_ERR_NAME, PM_ERR_PMID or PM_ERR_INST.")
	ruleExit = rule("exit", Warning,
		"Exit when the input ends. pmcd sends no signal to an agent that it drops, so this one would linger beside its replacement.")

	ruleNoMetrics = rule("no-metrics", Error,
		"Register metrics or, if the names are static, give the namespace file with --pmns.")
	ruleName = rule("name", Error,
		"Use unique names whose parts are a letter followed by letters, digits or _. A metric cannot have names below it.")
	ruleNameMapping = rule("name-mapping", Error,
		"Serve lookups, reverse lookups, children and traversals from one table, and list an empty root as empty rather than failing.")
	ruleSize = rule("size", Warning,
		"Record only some subtrees, or raise pmcd's limit on requests with its -L option. Metrics that differ only in what they describe can be instances of one.")
	ruleDomain = rule("domain", Error,
		"Build every id from the domain given with -d: pmcd routes requests by it.")
	ruleRedirect = rule("redirect", Warning,
		"If the name is not meant to stand for another agent's metric, build its id from the domain given with -d.")
	ruleCollision = rule("id-collision", Warning,
		"Set the ID shown in the metric's declaration. Until then the ids depend on the order of registration, and can differ between hosts.")
	ruleDesc = rule("descriptor", Error,
		"Give every name in the namespace a descriptor, with a valid type, semantics and units. Only numbers can be counters.")

	ruleValue = rule("value", Error,
		"Return values of the descriptor's type: one with instance -1 if it has no instance domain, else one for each listed instance at most.")
	ruleFetch = rule("fetch-error", Warning,
		"Read the agent's log. Where a value is just absent, return no values rather than an error.")
	ruleCounter = rule("counter", Warning,
		"Declare the metric instant, or never let it fall: clients take a fall for a wrap or a reset.")
	ruleProfile = rule("profile", Error,
		"Return only the instances that the current profile selects: pmcd does not filter.")
	ruleFlags = rule("result-flags", Error,
		"Put 0 in a result's timestamp, or 8 for changed labels and 16 for changed names. pmcd reads it as flags.")

	ruleInstance = rule("instance", Error,
		"Give each instance its own id, not below 0, and a name that is unique up to its first space.")
	ruleInstanceLookup = rule("instance-lookup", Error,
		"Answer lookups by id and by name from the same table as the full list.")
	ruleInDom = rule("indom-error", Warning,
		"List an instance domain as empty when it has no instances. Clients cannot name values without the list.")
	ruleLabel = rule("label", Error,
		"Send one JSON object of at most 254 labels, with unique names of a letter followed by letters, digits or _, indexed in order of name.")
	ruleLabelLoss = rule("label-loss", Warning,
		"Answer with no label sets instead of an error, and flatten nested objects: clients lose labels either way.")

	ruleRestart = rule("restart", Error,
		"Derive ids from names, fix them in the source, or save them (pmdaCache in C). pmlogger goes on using the old ones.")
	ruleRestartGap = rule("restart-gap", Warning,
		"Serve descriptors from the moment of the handshake, and let only values wait. In Go, make sure that StateDir can be written.")

	ruleHelp = rule("help", Warning,
		"Set Help in the declaration. For a C agent, add an entry to its help file and compile that with newhelp.")
	ruleUnits = rule("units", Warning,
		"Set Units, such as pcp.Count, pcp.Bytes or pcp.Seconds, so that clients can scale and convert the values.")
)

// The rules of a comparison with a saved schema are exported, as pmdactl makes its own.
var (
	RuleSchema = rule("schema", Error,
		"Undo the change, or give the changed metric a new name and id. If archives need not carry over, save a new schema.")
	RuleSchemaRewrite = rule("schema-rewrite", Warning,
		"Archives carry over once pmlogrewrite has converted them. Install and packages see to that on each host, and --rules writes the rules for other hosts.")
	RuleSchemaRemoved = rule("schema-removed", Warning,
		"Make sure that no dashboard or alert needs the metric, and save the schema again.")
	RuleSchemaAdded = rule("schema-added", Note,
		"Save the schema again, so that it covers the new metrics.")
)

// IsSchemaBreak reports whether f is a change that would break archives.
func (f Finding) IsSchemaBreak() bool { return f.Rule == RuleSchema }
