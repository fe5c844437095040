package resource

import (
	"bytes"
	"strings"
)

// A Class says what becomes of a resource's attribute.
type Class uint8

// The classes.
const (
	Subject     Class = iota // is part of each instance's name, and one of its labels
	Run                      // only tells runs apart
	Descriptive              // is a label of the service
	Dropped                  // is never served, saved or logged
)

// Classes has the names by which operators know the classes.
var Classes = map[string]Class{"subject": Subject, "run": Run, "descriptive": Descriptive, "dropped": Dropped}

// A rule has the class of an attribute when an SDK sends it about its own process, and
// when a Collector's receiver sends it about one of many.
type rule struct{ sdk, receiver Class }

var (
	secret    = rule{Dropped, Dropped}
	described = rule{Descriptive, Descriptive}
	fleeting  = rule{Run, Subject}
	program   = rule{Descriptive, Subject}
)

// rules follows OpenTelemetry's semantic conventions. A key also stands for all below it,
// unless that has a rule of its own. Any other key that ends in ".version" is descriptive,
// and the rest are subjects. [Rules.classOf] has the cases that depend on a value.
var rules = map[string]rule{
	// A program that sets its title has its whole command line in process.command.
	"process.command": secret, "process.command_args": secret, "process.command_line": secret,
	"process.title": secret, "process.environment_variable": secret,
	"container.command": secret, "container.command_args": secret, "container.command_line": secret,

	"service.name": described, "telemetry": described, "os": described, "process.runtime": described, "webengine": described,
	"host.arch": described, "host.cpu": described, "host.id": described, "host.image": described,
	"host.ip": described, "host.mac": described, "host.type": described,

	"process.owner": program, "process.executable.name": program, "process.user": program,
	"process.real_user": program, "process.saved_user": program, "process.interactive": program,
	// No one label of a receiver's service could stand for all its processes.
	"process.executable": {Descriptive, Dropped}, "process.working_directory": {Descriptive, Dropped},
	"process.args_count": {Descriptive, Dropped},

	"process.pid": fleeting, "process.parent_pid": fleeting, "process.vpid": fleeting,
	"process.group_leader": fleeting, "process.session_leader": fleeting, "process.creation": fleeting,
	"process.cgroup": fleeting, "process.linux.cgroup": fleeting,
	"container": fleeting, "oci": fleeting, "k8s.pod": fleeting, "k8s.replicaset": fleeting, "k8s.job": fleeting,
	"k8s.container.restart_count": fleeting, "k8s.container.status": fleeting,
	"faas.instance": fleeting, "aws.log.stream": fleeting, "aws.ecs.container": fleeting,
	"aws.ecs.task.arn": fleeting, "aws.ecs.task.id": fleeting, "aws.ecs.task.revision": fleeting,
	"gcp.cloud_run.job.execution": fleeting, "heroku.release": fleeting, "deployment.id": fleeting,
}

func ruleOf(key []byte) rule {
	for prefix := key; len(prefix) > 0; prefix = prefix[:max(0, bytes.LastIndexByte(prefix, '.'))] {
		if r, found := rules[string(prefix)]; found {
			return r
		}
	}
	if bytes.HasSuffix(key, []byte(".version")) {
		return described
	}
	return rule{Subject, Subject}
}

// IsSecret reports whether an attribute is a command line, or the like, wherever it stands.
func IsSecret(key []byte) bool { return ruleOf(key) == secret }

// Rules are the classes for one hub. The zero value has the defaults.
type Rules struct {
	Hostname string
	Moved    map[Attribute]Class // by the operator
}

// An Attribute is one key of one service's resources.
type Attribute struct{ Service, Key string }

func (r *Rules) classOf(o *Origin, i int) Class {
	key, value := o.pairs[i].Key, o.pairs[i].Value
	if class, moved := r.Moved[Attribute{o.Service, string(key)}]; moved {
		return class
	}
	switch string(key) {
	case "host.name":
		if isSameHost(string(value.Text()), r.Hostname) {
			return Descriptive
		}
		if o.isContainer(value.Text()) && !o.FromReceiver {
			return Run
		}
	case instanceID:
		if id := value.Text(); (isRandom(id) || o.isContainer(id)) && !o.FromReceiver {
			return Run
		}
	}
	if o.FromReceiver {
		return ruleOf(key).receiver
	}
	return ruleOf(key).sdk
}

// isSameHost lets one of the two lack its domain.
func isSameHost(a, b string) bool {
	shortA, _, _ := strings.Cut(a, ".")
	shortB, _, _ := strings.Cut(b, ".")
	return a != "" && (strings.EqualFold(a, b) || strings.EqualFold(a, shortB) || strings.EqualFold(shortA, b))
}

// isContainer reports whether name is made from that of the resource's pod or container.
// Their host's name is, and so is the id that Kubernetes' operator gives.
func (o *Origin) isContainer(name []byte) bool {
	pod := o.text("k8s.pod.name")
	return len(pod) > 0 && bytes.Contains(name, pod) || isRandom(name) && bytes.HasPrefix(o.text("container.id"), name)
}

// isRandom reports whether id is a UUID, or a hexadecimal number as long as Docker's short ids.
func isRandom(id []byte) bool {
	const short, uuid = 12, 36
	for i, c := range id {
		isHyphen := len(id) == uuid && c == '-' && (i == 8 || i == 13 || i == 18 || i == 23)
		if !isHyphen && strings.IndexByte("0123456789abcdefABCDEF", c) < 0 {
			return false
		}
	}
	return len(id) >= short
}
