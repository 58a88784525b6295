package bed

import (
	"os"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
)

// Usage is what some processes have used since they started. Memory is resident, and in bytes.
type Usage struct {
	CPU                time.Duration
	Memory, PeakMemory uint64
}

// ProcessUsage sums up processes of this machine.
func ProcessUsage(pids ...int) (Usage, error) {
	var sum Usage
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return sum, err
		}
		stat, err := process.Stat()
		if err != nil {
			return sum, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return sum, err
		}
		sum.CPU += time.Duration(stat.CPUTime() * float64(time.Second))
		sum.Memory, sum.PeakMemory = sum.Memory+status.VmRSS, sum.PeakMemory+status.VmHWM
	}
	return sum, nil
}

// PodUsage sums up the processes of a Pod's first container.
func (b *Bed) PodUsage(pod *corev1.Pod) (Usage, error) {
	node, pid, err := b.processOf(pod)
	if err != nil {
		return Usage{}, err
	}
	container, err := os.Readlink(node + "/root/proc/" + pid + "/ns/mnt")
	if err != nil {
		return Usage{}, err
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return Usage{}, err
	}
	var pids []int
	for _, process := range all {
		if mounts, _ := os.Readlink("/proc/" + strconv.Itoa(process.PID) + "/ns/mnt"); mounts == container {
			pids = append(pids, process.PID)
		}
	}
	return ProcessUsage(pids...)
}
