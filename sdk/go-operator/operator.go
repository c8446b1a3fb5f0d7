// Package operator runs a program that is written with sigs.k8s.io/controller-runtime as a Pintle component.
//
// The program's main function runs as it is. It gets a real manager, whose informers, queues, Lease
// and webhook server are the host's.
package operator

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/operator/internal/apiserver"
	"pintle.dev/sdk/operator/internal/hooks"
	"pintle.dev/sdk/operator/internal/link"
	"pintle.dev/sdk/operator/internal/logging"
)

// config is the manifest's.
type config struct {
	Args []string `json:"args"`
	// The host gives these as the environment, which packages may read as they are initialised.
	Env          map[string]string `json:"env"`
	FieldManager string            `json:"fieldManager"`
	Webhooks     []hooks.Webhook   `json:"webhooks"`
}

// Register makes the program a component. Call it in init, with the program's main function.
//
// That must get its config with ctrl.GetConfigOrDie or ctrl.GetConfig, make one manager with ctrl.NewManager, and start it.
func Register(main func()) {
	host.Registered.Controller = func(json []byte) (*host.Controller, error) {
		settings, err := host.ParseConfig[config](json)
		if err != nil {
			return nil, err
		}
		return load(settings, main), nil
	}
}

// load returns once main has started its manager, in which it then waits for ever.
func load(settings config, main func()) *host.Controller {
	os.Args = append([]string{"manager"}, settings.Args...)
	// Its usage text would hide the error.
	flag.CommandLine.Init("manager", flag.PanicOnError)
	flag.CommandLine.SetOutput(io.Discard)
	logging.Install()
	connection, started, ended := link.New(host.Get()), make(chan *hostedManager), make(chan error, 1)
	// Libraries take it for an *http.Transport. So it stays one, which hands its requests on, and leaves HTTP/2 to the host.
	transport := http.DefaultTransport.(*http.Transport)
	transport.ForceAttemptHTTP2 = false
	transport.RegisterProtocol("http", connection)
	transport.RegisterProtocol("https", connection)

	ctrl.GetConfigOrDie = func() *rest.Config { return apiserver.Config(connection, settings.FieldManager) }
	ctrl.GetConfig = func() (*rest.Config, error) { return ctrl.GetConfigOrDie(), nil }
	ctrl.SetupSignalHandler = context.Background
	ctrl.NewManager = func(given *rest.Config, options manager.Options) (manager.Manager, error) {
		return newManager(connection, given, options, started)
	}
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				ended <- fmt.Errorf("main failed: %v", cause)
			}
		}()
		main()
		ended <- errors.New("main returned without starting a manager from ctrl.NewManager")
	}()

	select {
	case err := <-ended:
		return refusing(err)
	case started := <-started:
		controller, err := started.describe(settings.Webhooks)
		if err != nil {
			return refusing(err)
		}
		return controller
	}
}

func refusing(err error) *host.Controller {
	return &host.Controller{Check: func() error { return err }}
}
