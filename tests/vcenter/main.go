// VMware's own simulator of vCenter, with the behaviour that it lacks filled in by gaps.go and front.go.
//
// It reads a Setup as JSON on stdin, prints its address and its certificate's fingerprint, and ends with its stdin.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
	"os"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

const coreMhz = 2000

// Setup has clusters of equally many hosts and VMs. Each host has 32 cores and 512 GiB.
type Setup struct {
	Clusters []Cluster
	Hosts    int
}

// Cluster has the hosts NAME-1, NAME-2 and so on.
type Cluster struct {
	Name      string
	Automatic bool
	Vms       []Vm
	// Apart are VMs that share no host, and Bound those that must run on the first two hosts.
	Apart, Bound []string
}

// Vm has its cores in steps of five minutes up to now. They repeat if they are few, and one below zero is a gap.
type Vm struct {
	Name   string
	Host   int
	Vcpus  int32
	Mib    int32
	Cores  []float64
	Agent  bool
	Device bool
	Cd     bool
	// vCenter cannot reach its files.
	Unreadable bool
}

var (
	hosts = map[string]*simulator.HostSystem{}
	vms   = map[string]*simulator.VirtualMachine{}
	loads = map[string]Vm{}
)

func main() {
	var setup Setup
	must(json.NewDecoder(os.Stdin).Decode(&setup))
	model := simulator.VPX()
	model.Host, model.Cluster, model.ClusterHost = 0, len(setup.Clusters), setup.Hosts
	model.Machine = len(setup.Clusters[0].Vms)
	must(model.Create())
	defer model.Remove()
	for index, cluster := range setup.Clusters {
		arrange(fmt.Sprintf("DC0_C%d", index), cluster, setup.Hosts)
	}
	fillGaps()
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0"}
	model.Service.NewServer()
	server := httptest.NewUnstartedServer(front{model.Service.ServeMux})
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	fmt.Printf("%s %x\n", server.URL, sha256.Sum256(server.Certificate().Raw))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func byName(kind string) map[string]any {
	found := map[string]any{}
	for _, entity := range simulator.Map.All(kind) {
		found[entity.Entity().Name] = entity
	}
	return found
}

func arrange(prefix string, wanted Cluster, count int) {
	cluster := byName("ClusterComputeResource")[prefix].(*simulator.ClusterComputeResource)
	allHosts, allVms := byName("HostSystem"), byName("VirtualMachine")
	var members []*simulator.HostSystem
	for index := 0; index < count; index++ {
		host := allHosts[fmt.Sprintf("%s_H%d", prefix, index)].(*simulator.HostSystem)
		built := *host.Summary.Hardware
		built.CpuMhz, built.NumCpuPkgs, built.NumCpuCores, built.NumCpuThreads = coreMhz, 2, 32, 32
		built.MemorySize = 512 << 30
		host.Name, host.Summary.Hardware, host.Vm = fmt.Sprintf("%s-%d", wanted.Name, index+1), &built, nil
		host.Summary.Config.VmotionEnabled = true
		host.Network, host.Datastore = nil, nil
		hosts[host.Name], members = host, append(members, host)
	}
	for index, spec := range wanted.Vms {
		vm := allVms[fmt.Sprintf("%s_RP0_VM%d", prefix, index)].(*simulator.VirtualMachine)
		vm.Name, vm.Summary.Config.NumCpu, vm.Summary.Config.MemorySizeMB = spec.Name, spec.Vcpus, spec.Mib
		present := int32(spec.Cores[len(spec.Cores)-1]*coreMhz) + 1
		vm.Summary.QuickStats = types.VirtualMachineQuickStats{
			OverallCpuUsage: present, OverallCpuReadiness: 1, HostMemoryUsage: spec.Mib / 2, UptimeSeconds: 9000000,
		}
		if spec.Unreadable {
			vm.Summary.Config.InstanceUuid = ""
		}
		if spec.Agent {
			vm.Summary.Config.ManagedBy = &types.ManagedByInfo{ExtensionKey: "com.vmware.vim.eam", Type: "cluster-agent"}
		}
		for _, device := range vm.Config.Hardware.Device {
			if drive, is := device.(*types.VirtualCdrom); is {
				drive.Connectable.Connected, drive.DeviceInfo = spec.Cd, &types.Description{Label: "CD/DVD drive 1"}
			}
		}
		if spec.Device {
			card := types.VirtualDevice{DeviceInfo: &types.Description{Label: "PCI device 0"}}
			vm.Config.Hardware.Device = append(vm.Config.Hardware.Device, &types.VirtualPCIPassthrough{VirtualDevice: card})
		}
		for _, host := range members {
			host.Network, host.Datastore = vm.Network, vm.Datastore
		}
		vms[vm.Name], loads[vm.Self.Value] = vm, spec
		place(vm, members[spec.Host])
	}
	yes, settings := types.NewBool(true), cluster.ConfigurationEx.(*types.ClusterConfigInfoEx)
	cluster.Name, settings.DrsConfig.Enabled = wanted.Name, yes
	settings.DrsConfig.DefaultVmBehavior = types.DrsBehaviorManual
	if wanted.Automatic {
		settings.DrsConfig.DefaultVmBehavior = types.DrsBehaviorFullyAutomated
	}
	references := func(names []string) (found []types.ManagedObjectReference) {
		for _, name := range names {
			found = append(found, vms[name].Self)
		}
		return found
	}
	settings.Group = []types.BaseClusterGroupInfo{
		&types.ClusterVmGroup{ClusterGroupInfo: types.ClusterGroupInfo{Name: "licensed"}, Vm: references(wanted.Bound)},
		&types.ClusterHostGroup{
			ClusterGroupInfo: types.ClusterGroupInfo{Name: "paid for"},
			Host:             []types.ManagedObjectReference{members[0].Self, members[1].Self},
		},
	}
	settings.Rule = []types.BaseClusterRuleInfo{
		&types.ClusterAntiAffinityRuleSpec{
			ClusterRuleInfo: types.ClusterRuleInfo{Name: "apart", Enabled: yes}, Vm: references(wanted.Apart),
		},
		&types.ClusterVmHostRuleInfo{
			ClusterRuleInfo: types.ClusterRuleInfo{Name: "licence", Enabled: yes, Mandatory: yes},
			VmGroupName:     "licensed", AffineHostGroupName: "paid for",
		},
	}
	sum()
}

// place keeps a VM and both hosts' lists in step, as the simulator does not.
func place(vm *simulator.VirtualMachine, target *simulator.HostSystem) {
	simulator.RemoveReference(&simulator.Map.Get(*vm.Runtime.Host).(*simulator.HostSystem).Vm, vm.Self)
	target.Vm = append(target.Vm, vm.Self)
	vm.Runtime.Host, vm.Summary.Runtime.Host = &target.Self, &target.Self
}

// sum gives each host the figures of its VMs.
func sum() {
	for _, host := range hosts {
		figures := types.HostListSummaryQuickStats{OverallCpuUsage: 100, OverallMemoryUsage: 4096, Uptime: 9000000}
		for _, reference := range host.Vm {
			own := simulator.Map.Get(reference).(*simulator.VirtualMachine).Summary.QuickStats
			figures.OverallCpuUsage += own.OverallCpuUsage
			figures.OverallMemoryUsage += own.HostMemoryUsage
		}
		host.Summary.QuickStats = figures
	}
}
