// Command echo is the program of the echo:dev image.
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/tailspan/tailspan/test/bed/echo"
)

func main() {
	name := flag.String("name", os.Getenv("HOSTNAME"), "the name that the server answers with")
	flag.Parse()

	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	stop, err := echo.Start(ctx, new(net.ListenConfig), "", *name)
	if err != nil {
		log.Fatal(err)
	}
	defer stop()
	<-ctx.Done()
}
