// Command offline-tailnet runs a tailnet for tests and demos until it is told to stop.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tailspan/tailspan/test/offline"
)

func main() {
	opts := offline.Options{Logf: log.Printf}
	var client offline.Client
	flag.StringVar(&opts.Listen, "listen", "127.0.0.1:0", "IP:PORT of the control protocol, DERP and the HTTP API")
	flag.IntVar(&opts.STUNPort, "stun-port", 0, "UDP port for STUN; 0 picks a free one")
	flag.StringVar(&opts.DNSListen, "dns-listen", "", "IP:PORT that serves the TXT records of ACME challenges")
	flag.StringVar(&opts.Domain, "domain", "example.ts.net", "MagicDNS suffix")
	flag.StringVar(&opts.AdminToken, "admin-token", "", "API token of the tailnet's admin")
	flag.BoolVar(&opts.Headscale, "headscale", false, "leave out Services, split DNS and token exchange, as Headscale does")
	flag.StringVar(&client.ID, "client-id", "", "ID of an OAuth client with all scopes; its audience is api.tailscale.com/<ID>")
	flag.StringVar(&client.Secret, "client-secret", "", "secret of that client")
	flag.Parse()
	if err := run(opts, client); err != nil {
		log.Fatal(err)
	}
}

func run(opts offline.Options, client offline.Client) error {
	if client.ID == "" && client.Secret != "" {
		return errors.New("-client-secret needs -client-id")
	}
	if client.ID != "" {
		client.Audience = "api.tailscale.com/" + client.ID
		opts.Clients = []offline.Client{client}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := offline.Start(opts)
	if err != nil {
		return err
	}
	defer server.Close()
	log.Printf("tailnet %s is at %s", opts.Domain, server.URL())
	<-ctx.Done()
	return nil
}
