package otlp

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.26.0"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/receiver"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/wire"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/pcp"
)

// The keys are those of OpenTelemetry's semantic conventions.
func TestClassesOfAttributes(t *testing.T) {
	const subject, run, descriptive, dropped = "subject", "run", "descriptive", "dropped"
	inBubble(t, func(r *rig) {
		count := 0
		classOf := func(scope, attributes string) string {
			count++
			service, value := fmt.Sprint("s", count), attributes[strings.LastIndexByte(attributes, '=')+1:]
			r.send(requestOf(batch("service.name="+service+" "+attributes, scope, gauge("g", since(never, 1)))))
			for instance, labels := range r.labels("hub." + service + ".g") {
				switch {
				case strings.Contains(instance, value):
					return subject
				case strings.Contains(labels, value):
					return descriptive
				}
			}
			// A run tells two equal counters apart.
			for _, other := range []string{"1", "2"} {
				changed := strings.ReplaceAll(attributes, value, value[:len(value)-1]+other)
				r.send(requestOf(batch("service.name="+service+" "+changed, scope, counter(cumulative, since(time.Now(), 1)))))
			}
			return map[float64]string{1: dropped, 2: run}[r.fetch("hub." + service + ".n")[""]]
		}
		for classes, keys := range map[[2]string][]attribute.Key{
			{dropped, dropped}: {
				semconv.ProcessCommandKey, semconv.ProcessCommandArgsKey, semconv.ProcessCommandLineKey, "process.environment_variable.TOKEN",
				semconv.ContainerCommandKey, semconv.ContainerCommandArgsKey, semconv.ContainerCommandLineKey,
			},
			{descriptive, descriptive}: {
				semconv.ServiceVersionKey, semconv.TelemetrySDKNameKey, semconv.TelemetryDistroVersionKey, semconv.OSDescriptionKey,
				semconv.ProcessRuntimeDescriptionKey, semconv.HostArchKey, semconv.HostIDKey, "redis.version",
			},
			{descriptive, dropped}: {semconv.ProcessExecutablePathKey},
			{descriptive, subject}: {semconv.ProcessExecutableNameKey, semconv.ProcessOwnerKey},
			{run, subject}: {
				semconv.ProcessPIDKey, semconv.ProcessParentPIDKey, semconv.ContainerIDKey, semconv.ContainerImageTagsKey,
				semconv.K8SPodNameKey, semconv.K8SPodUIDKey, semconv.K8SReplicaSetNameKey, semconv.FaaSInstanceKey, semconv.AWSECSTaskARNKey,
			},
			{subject, subject}: {
				semconv.ServiceInstanceIDKey, semconv.ServiceNamespaceKey, semconv.HostNameKey, semconv.K8SDeploymentNameKey,
				semconv.DeploymentEnvironmentKey, "postgresql.table.name", "osprey",
			},
		} {
			for _, key := range keys {
				if got := [2]string{classOf("lib", string(key)+"=tulip"), classOf("otelcol/redisreceiver", string(key)+"=tulip")}; got != classes {
					r.t.Errorf("%s from an SDK and a receiver is %q, want %q", key, got, classes)
				}
			}
		}
		for attributes, want := range map[string]string{
			"host.name=HERE": descriptive, "host.name=here.example": descriptive, "host.name=here.other": subject,
			"service.instance.id=0123456789abcdef": run, "service.instance.id=beef": subject, "service.instance.id=00000000-0000-4000-8000-000000000000": run,
			"k8s.pod.name=web-7 host.name=web-7": run,
		} {
			if got := classOf("lib", attributes); got != want {
				r.t.Errorf("%s is %q, want %q", attributes, got, want)
			}
		}
	})
}

func TestOperatorMovesAnAttribute(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, n := range []string{"1", "2"} {
			r.send(request("k8s.pod.name=p"+n, counter(cumulative, since(r.began, 1))))
			r.send(fromReceiver("hostmetrics", "process.pid="+n, counter(cumulative, since(r.began, 1))))
		}
		r.want("n", values{"k8s.pod.name:p1": 1, "k8s.pod.name:p2": 1})
		if got := r.fetch("hub.hostmetrics.n"); !maps.Equal(got, values{"": 2}) {
			r.t.Errorf("the processes have %v", got)
		}
	}, "--otlp-attribute", "shop:k8s.pod.name=subject", "--otlp-attribute", "hostmetrics:process.pid=run")
}

func TestSecretsAreNeitherServedNorSaved(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send(request("process.command_line=tulip42", counter(cumulative, since(r.began, 1, "process.command_args=tulip42 b=x a=y"))))
		r.want("n", values{"a:y,b:x": 1})
		must(0, r.store.Close(r.totalsFile()))
		if all := fmt.Sprint(r.labels("hub.shop.n"), string(must(os.ReadFile(r.totalsFile())))); strings.Contains(all, "tulip42") {
			r.t.Errorf("the password is in %q", all)
		}
	})
}

func TestDescriptiveLabelsAreThoseOfTheNewestSender(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, version := range []string{"old", "new", "old"} {
			r.send(request("service.version="+version, gauge("g", since(never, 1))))
		}
		r.restart()
		if labels := r.labels("hub.shop.g")[""]; !strings.Contains(labels, `"service_version":"new"`) {
			r.t.Errorf("the labels are %s", labels)
		}
	})
}

func TestNames(t *testing.T) {
	inBubble(t, func(r *rig) {
		one, wait := since(never, 1), metricJSON("wait", "histogram", cumulative, pointJSON(r.began, time.Now(), "", `"count":3,"max":2`))
		first := []string{gauge("a", one), gauge("a.b", one), gauge("c", one), gauge("d.e", one), gauge("shop.f", one), gauge("x-y", one), wait}
		later := []string{gauge("c.g", one), gauge("d", one), gauge("wait.max", since(never, 7)), gauge("f", one)}
		r.push(first...)
		r.push(later...)
		r.send(fromReceiver("postgresql", "", gauge("postgresql.table.size", one)))
		r.send(requestOf(batch("", "lib", gauge("g", one))))
		names := r.names("hub")
		for _, want := range strings.Fields("shop.a.value shop.a.b shop.c shop.c_tree.g shop.d.value shop.d.e shop.f shop.x_y postgresql.table.size unknown_service.g") {
			if !slices.Contains(names, want) {
				r.t.Errorf("%s is not among %q", want, names)
			}
		}
		r.want("wait.max", values{"": 7})

		// Names do not depend on the order of arrival once they are known.
		before := r.names("hub.shop")
		r.kill()
		r.start()
		r.push(later...)
		r.push(first...)
		if after := r.names("hub.shop"); !slices.Equal(before, after) {
			r.t.Errorf("the names were %q, and are %q", before, after)
		}
	})
}

func TestAnInstrumentIsItsNameKindAndUnit(t *testing.T) {
	inBubble(t, func(r *rig) {
		with := func(field, value string) string {
			time.Sleep(2 * minute)
			return strings.Replace(counter(cumulative, pointJSON(r.began, time.Now(), "", value)), "{", "{"+field+",", 1)
		}
		r.push(with(`"description":"old"`, `"asInt":1`))
		r.push(with(`"description":"new"`, `"asDouble":1.5`))
		r.push(with(`"unit":"s"`, `"asInt":9`))
		names := r.names("hub.shop")
		if help := r.table.Help(pcp.Subject{Level: pcp.LevelMetric, PMID: r.desc("hub.shop.n").PMID}); help != "new" || len(names) != 2 {
			r.t.Fatalf("the help is %q, and the names %q", help, names)
		}
		r.want("n", values{"": 1.5})
		r.want(names[1], values{"": 9})
	})
}

func TestIntegersStayIntegers(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send(request("telemetry.sdk.language=go", gauge("g", since(never, 1))))
		desc := r.desc("hub.shop.g")
		r.kill()
		r.start()
		r.push(gauge("g", `{"asDouble":2}`))
		r.want("g", values{"": 2})
		if _, message := r.partial(request("", gauge("g", `{"asDouble":0.5}`))); !strings.Contains(message, "second name") {
			r.t.Errorf("a fraction gets %q", message)
		}
		if r.want(r.names("hub.shop")[0], values{"": 0.5}); desc.Type != pcp.TypeInt64 || r.desc("hub.shop.g") != desc {
			r.t.Errorf("the descriptor was %v, and is %v", desc, r.desc("hub.shop.g"))
		}
	})
}

func TestANameHasOneOwner(t *testing.T) {
	t.Parallel()
	me, log := must(user.Current()), new(strings.Builder)
	r := newRig(t, services.Options{Logger: slog.New(slog.NewTextHandler(log, nil)), Access: services.Access{
		Allow: &services.Accounts{Users: []int{70001, 70002}},
		Bound: map[string]services.Accounts{"web": {Users: []int{70001}, Groups: []int{must(strconv.Atoi(me.Gid))}}},
	}})
	body := request("", gauge("g", since(never, 1)))
	for _, step := range []struct {
		uid  int
		want error
	}{{70001, nil}, {70002, services.ErrOwned}, {70003, services.ErrNotAllowed}} {
		if _, err := r.sendAs(step.uid, body); !errors.Is(err, step.want) {
			t.Errorf("user %d gets %v, want %v", step.uid, err, step.want)
		}
	}
	if !strings.Contains(log.String(), "this is user id 70002") { // A request that is taken in part is logged nowhere else.
		t.Errorf("the log has %s", log)
	}
	for _, uid := range []int{70001, os.Getuid()} {
		must(r.sendAs(uid, request("service.name=web", counter(delta, since(never, 1)))))
	}
	if got := r.fetch("hub.web.n")[""]; got != 2 || r.status("shop").RejectedPoints != 0 {
		t.Errorf("two users have counted %v, and the owner of shop has the status %+v", got, r.status("shop"))
	}
}

func TestLimitsCostOnlyTheirOwnService(t *testing.T) {
	t.Parallel()
	r := newRig(t, services.Options{Limits: services.Limits{Process: quota.Amount{quota.Series: 3}, Service: quota.Amount{quota.Names: 2}}})
	points := func(keys ...string) (all []string) {
		for _, key := range keys {
			all = append(all, since(never, len(keys), "k="+key))
		}
		return all
	}
	r.push(gauge("g", points("a")...), gauge("h", points("a")...))
	r.wantRejected(1, "no room for its name", gauge("third", points("a")...))
	r.wantRejected(1, "no room for its name", gauge("third", points("a")...))
	rejected, _ := r.partial(requestOf(
		batch("service.name=web", "lib", counter(0, points("a")...), gauge("g", points("a", "b", "c")...)),
		batch("service.name=shop", "lib", gauge("g", points("b", "c", "d", "a")...))))
	r.want("g", values{"k:a": 4, "k:b": 4})
	shop, web := r.status("shop"), r.status("web")
	if rejected != 3 || shop.RejectedPoints != 4 || !strings.Contains(shop.LastError, "3 series") || web.RejectedPoints != 1 || !strings.Contains(web.LastError, "temporality") {
		t.Errorf("%d points are rejected, with the statuses %+v and %+v", rejected, shop, web)
	}

	must(0, r.table.Forget("shop"))
	r.push(gauge("g", points("x", "y", "z")...))
	r.want("g", values{"k:x": 3, "k:y": 3, "k:z": 3})
}

func TestKnownSeriesGoOnAtTheLimitOfBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, services.Options{Limits: services.Limits{Process: quota.Amount{quota.Bytes: 100_000}}})
	var rejected [2]int
	for run := range rejected {
		var points []string
		for i := range 1000 {
			points = append(points, since(time.Now(), 1, fmt.Sprint("k=s", i)))
		}
		rejected[run], _ = r.partial(request(randomID(run), counter(cumulative, points...)))
	}
	if served := len(r.fetch("hub.shop.n")); served == 0 || served == 1000 || rejected != [2]int{1000 - served, 1000 - served} {
		t.Errorf("%d series are served, and %v points rejected", served, rejected)
	}
}

// FuzzPush goes from the bytes of two requests to a fetch of all that they bring.
func FuzzPush(f *testing.F) {
	start, end := time.Unix(1, 0), time.Unix(2, 0)
	seeds := []string{
		request("service.instance.id=a", counter(delta, between(start, end, 3, "k=v")), gauge("n.g", `{"asDouble":0.5}`)),
		fromReceiver("redis", "k=v", counter(cumulative, `{"flags":1}`, between(start, end, 4))),
		request("", metricJSON("h", "histogram", cumulative, pointJSON(start, end, "le=1", `"count":2,"sum":1,"min":0,"explicitBounds":[1],"bucketCounts":[1,1]`))),
		request("", metricJSON("h", "exponentialHistogram", cumulative, `{"count":2,"scale":5,"negative":{"offset":-3,"bucketCounts":[1,1]}}`)),
		request("", metricJSON("s", "summary", 0, `{"quantileValues":[{"quantile":1}],"attributes":[{"key":"k","value":{"kvlistValue":{"values":[{"key":"a"}]}}}]}`)),
	}
	for i, seed := range seeds {
		f.Add(asProtobuf(seed), asProtobuf(seeds[(i+1)%len(seeds)]))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := newRig(t, services.Options{})
		for _, body := range [][]byte{first, second, first} {
			if parsed, err := wire.Parse(body); err == nil {
				_, _ = r.store.Consume(receiver.Push{Request: parsed, UID: services.TokenUser})
			}
			for _, name := range r.names("hub") {
				r.fetch("hub." + name)
				r.labels("hub." + name)
			}
		}
	})
}

func TestACounterOfBothAnSDKAndAReceiverIsTwoMetrics(t *testing.T) {
	inBubble(t, func(r *rig) {
		start := time.Now()
		r.send(requestOf(batch("service.name=shop", "lib", counter(cumulative, since(start, 1)))))
		r.send(requestOf(batch("service.name=shop", "otelcol/redisreceiver", counter(cumulative, since(start, 2)))))
		for range 2 {
			names := r.names("hub.shop")
			if len(names) != 2 {
				r.t.Fatalf("the names are %q", names)
			}
			r.want(names[0], values{"": 1})
			r.want(names[1], values{"": 2})
			r.restart()
		}
	})
}
