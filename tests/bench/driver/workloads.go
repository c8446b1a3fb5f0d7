package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// workload makes up what the Pods of one Deployment or StatefulSet have in common.
func (r random) workload() *corev1.Pod {
	app, hash := r.word()+"-"+r.word(), r.suffix(10)
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: r.uid(),
		Controller: new(true), BlockOwnerDeletion: new(true)}
	labels := map[string]string{"app.kubernetes.io/name": app, "tier": r.pick("front", "back", "data")}
	if r.chance(15) {
		owner.Kind, owner.Name = "StatefulSet", app+"-"+hash[:3]
		labels["controller-revision-hash"] = app + "-" + hash
	} else {
		labels["pod-template-hash"] = hash
	}
	annotations := map[string]string{}
	for _, optional := range []struct {
		in         map[string]string
		key, value string
	}{
		{labels, "app.kubernetes.io/instance", app + "-" + r.pick("prod", "staging", "canary")},
		{labels, "app.kubernetes.io/version", r.version()},
		{labels, "app.kubernetes.io/managed-by", "Helm"},
		{labels, "helm.sh/chart", app + "-" + r.version()},
		{labels, "team", r.word()},
		{annotations, "checksum/config", r.hex(64)},
		{annotations, "prometheus.io/port", fmt.Sprint(r.between(8000, 9999))},
		{annotations, "kubectl.kubernetes.io/restartedAt", r.moment().Format(time.RFC3339)},
	} {
		if r.chance(55) {
			optional.in[optional.key] = optional.value
		}
	}

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-" + words[r.IntN(40)], GenerateName: owner.Name + "-",
			Labels: labels, Annotations: annotations, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec: corev1.PodSpec{ServiceAccountName: app, Containers: []corev1.Container{r.container(app)}},
	}
	for _, sidecar := range []string{"proxy", "log-shipper"} {
		if r.chance(25) {
			pod.Spec.Containers = append(pod.Spec.Containers, r.container(sidecar))
		}
	}
	for number := range r.IntN(3) {
		name := fmt.Sprint(r.word(), "-", number)
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: app + "-" + name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		mounts := &pod.Spec.Containers[0].VolumeMounts
		*mounts = append(*mounts, corev1.VolumeMount{Name: name, MountPath: "/etc/" + name, ReadOnly: true})
	}
	if r.chance(40) {
		pod.Spec.NodeSelector = map[string]string{"pool": r.pick("general", "memory", "spot")}
	}
	if r.chance(50) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(r.between(1000, 65000)))}
	}
	return pod
}

func (r random) container(name string) corev1.Container {
	port := int32(r.between(3000, 9999))
	size := func() corev1.ResourceList {
		return corev1.ResourceList{"memory": resource.MustParse(fmt.Sprint(64*r.between(1, 32), "Mi"))}
	}
	container := corev1.Container{
		Name:      name,
		Image:     r.image(name),
		Ports:     []corev1.ContainerPort{{Name: fmt.Sprint("http-", port), ContainerPort: port}},
		Resources: corev1.ResourceRequirements{Limits: size()},
	}
	container.Resources.Requests = container.Resources.Limits.DeepCopy()
	container.Resources.Requests["cpu"] = resource.MustParse(fmt.Sprint(50*r.between(1, 19), "m"))
	for range r.IntN(4) {
		container.Args = append(container.Args, fmt.Sprintf("--%s-%s=%d", r.word(), r.word(), r.IntN(500)))
	}
	for number := range r.between(1, 9) {
		name, value := r.variable()
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint(name, number), Value: value})
	}
	for _, probe := range []**corev1.Probe{&container.ReadinessProbe, &container.LivenessProbe} {
		if r.chance(60) {
			get := &corev1.HTTPGetAction{Path: r.pick("/healthz", "/ready", "/"+r.word()), Port: intstr.FromInt32(port)}
			*probe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, InitialDelaySeconds: int32(r.IntN(60))}
		}
	}
	return container
}

// runningStatus is what a kubelet would report. What differs between the Pods of a workload is filled in later.
func (r random) runningStatus(pod *corev1.Pod) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: new(r.moment()),
		HostIP: "10.1.0.1", HostIPs: []corev1.HostIP{{IP: "10.1.0.1"}}, PodIP: "10.128.0.1", PodIPs: []corev1.PodIP{{IP: "10.128.0.1"}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized,
		corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: container.Image + "@sha256:" + r.hex(64),
			Ready: true, Started: new(true), Resources: &container.Resources, AllocatedResources: container.Resources.Requests,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		})
	}
	return status
}

// replica makes the numberth Pod of a workload, with all that admission, the scheduler and a kubelet would add.
func (r random) replica(workload *corev1.Pod, number int) *corev1.Pod {
	pod := workload.DeepCopy()
	pod.Name, pod.UID, pod.ResourceVersion, pod.CreationTimestamp = pod.GenerateName+r.suffix(5), r.uid(), "", r.moment()
	if pod.OwnerReferences[0].Kind == "StatefulSet" {
		pod.Name = fmt.Sprint(pod.GenerateName, number)
		pod.Labels["statefulset.kubernetes.io/pod-name"] = pod.Name
		pod.Labels["apps.kubernetes.io/pod-index"] = fmt.Sprint(number)
	}
	soon := func() metav1.Time {
		return metav1.NewTime(pod.CreationTimestamp.Add(time.Duration(r.IntN(40)) * time.Second))
	}

	node := r.IntN(600)
	pod.Spec.NodeName = fmt.Sprintf("node-10-1-%d-%d.example.internal", node/200, node%200+10)
	status := &pod.Status
	status.HostIP, status.PodIP = fmt.Sprintf("10.1.%d.%d", node/200, node%200+10), fmt.Sprintf("10.%d.%d.%d", 128+node/200, node%200, r.between(2, 250))
	status.HostIPs[0].IP, status.PodIPs[0].IP, status.StartTime = status.HostIP, status.PodIP, new(soon())
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = soon()
	}

	token := corev1.VolumeMount{Name: "kube-api-access-" + r.suffix(5), MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: token.Name, VolumeSource: corev1.VolumeSource{Projected: &tokenVolume}})
	for i := range pod.Spec.Containers {
		container, state := &pod.Spec.Containers[i], &status.ContainerStatuses[i]
		container.VolumeMounts = append(container.VolumeMounts, token)
		state.ContainerID, state.State.Running.StartedAt = "containerd://"+r.hex(64), soon()
		for _, mount := range container.VolumeMounts {
			state.VolumeMounts = append(state.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath,
				ReadOnly: true, RecursiveReadOnly: new(corev1.RecursiveReadOnlyDisabled)})
		}
	}
	return pod
}

var tokenVolume = corev1.ProjectedVolumeSource{DefaultMode: new(int32(0o644)), Sources: []corev1.VolumeProjection{
	{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
	{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
		Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}}}},
	{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{Path: "namespace",
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}}}}},
}}
