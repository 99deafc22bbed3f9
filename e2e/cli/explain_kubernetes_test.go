package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// TestExplainWithWhatKubernetesSays needs the controllers and schedulers, and no kubelet.
func TestExplainWithWhatKubernetesSays(t *testing.T) {
	r := schedulerrig.Start(t, cluster.Config{})
	nodes := schedulerrig.Nodes(2)
	r.AddNodes(t, schedulerrig.Discover(t, "H100-80GB:1"), nodes[0])
	r.AddNodes(t, schedulerrig.Discover(t, "L4:4"), nodes[1])
	r.Installed.Run(t, schedulerrig.Kerf)
	old := schedulerrig.Installed{Account: r.Installed.Account, Config: "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: hub-user-scheduler}]}"}
	old.Run(t, schedulerrig.Stock, "--emulated-version=1.35")

	const (
		byResource = `containers: [{name: main, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]`
		byClaim    = `resourceClaims: [{name: gpu, resourceClaimTemplateName: whole}], containers: [{name: main, image: i, resources: {claims: [{name: gpu}]}}]`
	)
	object := func(version, kind, namespace, name, spec string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s}}", version, kind, name, namespace, spec)
	}
	whole := func(namespace string) string {
		return object("resource.k8s.io/v1", "ResourceClaimTemplate", namespace, "whole", "spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}")
	}
	app := func(kind, namespace, name, more, spec string) string {
		return object("apps/v1", kind, namespace, name, fmt.Sprintf("selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%s}}, %s", name, spec, more))
	}
	job := func(spec string) string { return "template: {spec: {restartPolicy: Never, " + spec + "}}" }
	feed := func(manifests ...string) {
		t.Helper()
		must(t, feed(t.Context(), r.Cluster, manifests, "apply"))
	}
	await := func(code int, args string, texts ...string) {
		t.Helper()
		eventually(t, func() error {
			last := kerfOn(t, r.Kubeconfig(), append([]string{"explain"}, strings.Fields(args)...)...)
			for _, text := range texts {
				if last.code != code || !strings.Contains(last.stdout+last.stderr, text) {
					return fmt.Errorf("kerf explain %s: want %d and %q, got %+v", args, code, text, last)
				}
			}
			return nil
		})
	}

	feed("{apiVersion: v1, kind: Namespace, metadata: {name: poor}}",
		"{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}",
		object("v1", "ResourceQuota", "poor", "no-gpus", "hard: {requests.nvidia.com/gpu: 0}"), whole("poor"), whole("default"),
		object("v1", "ResourceQuota", "default", "few", "hard: {gpu.nvidia.com.deviceclass.resource.k8s.io/devices: 4}"))
	// Admission needs the namespace's account and the quota's status, which controllers add.
	eventually(t, func() error {
		probe := schedulerrig.Plain("probe").Pod
		probe.Namespace, probe.Spec.Containers[0].Resources.Limits = "poor", corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		_, err := r.Client.CoreV1().Pods(probe.Namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !strings.Contains(fmt.Sprint(err), "exceeded quota: no-gpus") {
			return errors.Join(errors.New("the quota refuses no pod"), err)
		}
		return nil
	})
	await(3, "-f "+saved(t, object("v1", "Pod", "poor", "p", byClaim)), "does not fit: the ResourceQuota no-gpus limits requests.nvidia.com/gpu to 0")
	await(3, "-f "+saved(t, app("Deployment", "default", "d", "replicas: 5", byClaim)), "after 4 of its 5 pods, the ResourceQuota few")
	await(3, "-f "+saved(t, app("Deployment", "strict", "d", "", byResource)), "would refuse its pod", "violates PodSecurity")
	await(3, "-f "+saved(t, object("batch/v1", "Job", "default", "j", "template: {spec: {"+byResource+"}}")), "would refuse the Job j", "restartPolicy")
	await(0, "-f "+saved(t, "{apiVersion: v1, kind: Namespace, metadata: {name: fresh}}", whole("fresh"), app("Deployment", "fresh", "d", "", byClaim)),
		"fits", "admission, as the files' Namespace fresh does not exist yet")
	stateful := saved(t, app("StatefulSet", "default", "s", "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
		strings.Replace(byClaim, "image: i,", "image: i, volumeMounts: [{name: data, mountPath: /data}],", 1)))
	await(0, "-f "+stateful, "fits", "whether its volumes can be had")
	feed(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: [resource.k8s.io], resources: ["*"], verbs: [list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader}, roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`)
	await(0, "--as=reader -f "+stateful, "admission of its pod, as a dry run needs the right", "the namespace's quotas, which could not be read")

	feed(object("v1", "Pod", "poor", "refused", byClaim),
		app("Deployment", "poor", "podless", "", byResource),
		object("batch/v1", "Job", "poor", "podless", job(byResource)),
		object("batch/v1", "CronJob", "poor", "yearly", `schedule: "0 0 1 1 *", suspend: true, jobTemplate: {spec: {`+job(byClaim)+"}}"),
		app("Deployment", "default", "served", "replicas: 2", "nodeSelector: {kubernetes.io/hostname: node-0001}, "+byResource),
		object("v1", "Pod", "default", "notebook", "schedulerName: hub-user-scheduler, "+byResource),
		object("v1", "Pod", "default", "claiming", "schedulerName: hub-user-scheduler, "+byClaim),
		object("v1", "Pod", "default", "by-product", "nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}, "+byResource))
	// This comes first, as it holds for only a minute after the pods are bound.
	await(0, "deployment served", "2 wanted, 2 created, 2 starting, 0 working", "the kubelet has not started it yet")
	await(3, "-n poor refused", "does not fit: the ResourceQuota no-gpus")
	await(3, "-n poor deploy/podless", "1 wanted, 0 created", "Its controller last said", "the ResourceQuota no-gpus")
	await(3, "-n poor job.batch podless", "1 wanted, 0 created", "Its controller last said: Error creating", "exceeded quota: no-gpus")
	await(3, "-n poor cronjob/yearly", "suspended", "the ResourceQuota no-gpus")
	await(3, "notebook", "its scheduler, hub-user-scheduler, cannot see Kerf's GPUs", "remove schedulerName")
	await(3, "claiming", "cannot see Kerf's GPUs", "remove schedulerName")
	await(3, "by-product", "No node has the label nvidia.com/gpu.product", `productName == "NVIDIA L4"`, "(on node-0001)")
	await(1, "sts/absent", "there is no statefulset absent")
}
