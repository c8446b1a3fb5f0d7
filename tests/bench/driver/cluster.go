package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"time"

	"github.com/go-logr/logr"
	etcd "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	admission "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"pintle.dev/bench/api"
)

// A cluster is etcd and kube-apiserver on loopback. Nothing else runs, so nothing else reacts to a change.
type cluster struct {
	client.WithWatch
	ctx        context.Context
	servers    *envtest.Environment
	config     *rest.Config
	kubeconfig string
	etcd       *etcd.Client
	pods       podPopulation
}

func startCluster(ctx context.Context, etcdPath string) *cluster {
	ctrllog.SetLogger(logr.Discard())
	var crd extensions.CustomResourceDefinition
	check(yaml.Unmarshal(api.CRD, &crd))
	// Never the developer's own cluster, whatever the environment says.
	servers := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 3 * time.Minute}
	servers.CRDs = append(servers.CRDs, &crd)
	servers.ControlPlane.Etcd = &envtest.Etcd{Path: etcdPath}
	servers.ControlPlane.Etcd.Configure().Set("quota-backend-bytes", "8000000000")
	apiServer := servers.ControlPlane.GetAPIServer()
	apiServer.Path = must(exec.LookPath("kube-apiserver"))
	apiServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")

	c := &cluster{ctx: ctx, servers: servers, config: must(servers.Start())}
	defer func() {
		if c.kubeconfig == "" {
			c.stop()
		}
	}()
	c.config.QPS, c.config.DisableCompression = -1, true
	scheme := runtime.NewScheme()
	check(errors.Join(corev1.AddToScheme(scheme), admission.AddToScheme(scheme), api.AddToScheme(scheme)))
	c.WithWatch = must(client.NewWithWatch(c.config, client.Options{Scheme: scheme}))
	c.etcd = must(etcd.New(etcd.Config{Endpoints: []string{servers.ControlPlane.Etcd.URL.String()}}))
	file := must(os.CreateTemp("", "bench-*.kubeconfig"))
	must(file.Write(servers.KubeConfig))
	check(file.Close())
	c.kubeconfig = file.Name()
	return c
}

func (c *cluster) stop() {
	if c.kubeconfig != "" {
		_ = errors.Join(c.etcd.Close(), os.Remove(c.kubeconfig))
	}
	if err := c.servers.Stop(); err != nil {
		log.Print("could not stop the cluster: ", err)
	}
}

func (c *cluster) ensureNamespace(name string) {
	check(client.IgnoreAlreadyExists(c.Create(c.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
}

// A stored is an object as etcd has it. Writing these is many times quicker than going through the API server,
// which then serves them as any other.
type stored struct {
	key   string
	value []byte
}

func (c *cluster) put(object stored) error {
	_, err := c.etcd.Put(c.ctx, "/registry/"+object.key, string(object.value))
	return err
}

func (c *cluster) putMany(count int, next func() stored) {
	var group errgroup.Group
	group.SetLimit(16)
	for range count {
		object := next()
		group.Go(func() error { return c.put(object) })
	}
	check(group.Wait())
}

func (c *cluster) encodePod(pod *corev1.Pod) stored {
	pod.APIVersion, pod.Kind = "v1", "Pod"
	return stored{"pods/" + client.ObjectKeyFromObject(pod).String(), must(runtime.Encode(c.protobuf(), pod))}
}

func (c *cluster) storedPod(name client.ObjectKey) *corev1.Pod {
	found := must(c.etcd.Get(c.ctx, "/registry/pods/"+name.String()))
	return must(runtime.Decode(c.protobuf(), found.Kvs[0].Value)).(*corev1.Pod)
}

func (c *cluster) protobuf() runtime.Serializer {
	return protobuf.NewSerializer(c.Scheme(), c.Scheme())
}

func (c *cluster) erase(prefix string) {
	must(c.etcd.Delete(c.ctx, "/registry/"+prefix, etcd.WithPrefix()))
}

// fetch reads the answer to a GET and throws it away. It tells how long that took, and how many bytes came.
func (c *cluster) fetch(path string) (time.Duration, int64) {
	// HTTP/1.1 is what Pintle speaks, and for one large answer the quicker of the two.
	config := rest.CopyConfig(c.config)
	config.NextProtos = []string{"http/1.1"}
	request := must(http.NewRequestWithContext(c.ctx, http.MethodGet, must(url.JoinPath(config.Host, path)), nil))
	started := time.Now()
	response := must(must(rest.HTTPClientFor(config)).Do(request))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		fail("GET %s: %s", path, response.Status)
	}
	size := must(io.Copy(io.Discard, response.Body))
	return time.Since(started), size
}

// requestsFor tells how many requests for these resources the server has finished.
func (c *cluster) requestsFor(resources ...string) (count int) {
	page := scrape(must(rest.HTTPClientFor(c.config)), c.config.Host)
	for _, resource := range resources {
		count += int(sumOf(page, "apiserver_request_total", `,resource="`+resource+`"`))
	}
	return count
}
