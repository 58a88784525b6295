package proxy

import "testing"

func TestLocalAddressesAreNoBackends(t *testing.T) {
	for address, refused := range map[string]bool{
		"127.0.0.1:9002": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true, "0.0.0.0:80": true, "169.254.1.1:80": true, "[fe80::1]:80": true,
		"10.96.0.10:53": false, "[fd00::1]:80": false,
	} {
		if err := refuseLocal("tcp", address, nil); (err != nil) != refused {
			t.Errorf("%s: got %v, want refused = %v", address, err, refused)
		}
	}
}
