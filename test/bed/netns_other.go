//go:build !linux

package bed

import "errors"

func inNetns(string, func() error) error {
	return errors.New("the local cluster runs on Linux only")
}
