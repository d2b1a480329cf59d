package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

const step = 300

// kept is for how many seconds vCenter keeps each length of step, by default.
var kept = [][2]int64{{300, 86400}, {1800, 7 * 86400}, {7200, 30 * 86400}, {86400, 365 * 86400}}

// lastStep is the end of each VM's last sample.
var lastStep = time.Now().Unix() / step * step

// gaps answers for the object that has its value, as VMware's reference says that vCenter does.
// The account "reader" may only read.
type gaps struct {
	mo.ExtensibleManagedObject
	value string
}

func (g *gaps) Reference() types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "Gaps", Value: g.value}
}

func fillGaps() {
	values := []string{"PerfMgr", "ProvChecker", "AuthorizationManager"}
	for _, entity := range append(simulator.Map.All("HostSystem"), simulator.Map.All("VirtualMachine")...) {
		values = append(values, entity.Reference().Value)
	}
	for _, value := range values {
		simulator.Map.Put(&gaps{value: value})
	}
	manager := performance()
	manager.HistoricalInterval = nil
	for index, it := range kept {
		manager.HistoricalInterval = append(manager.HistoricalInterval, types.PerfInterval{
			Key: int32(index + 1), SamplingPeriod: int32(it[0]), Name: "past", Length: int32(it[1]), Level: 1, Enabled: true,
		})
	}
}

func performance() *simulator.PerformanceManager {
	reference := types.ManagedObjectReference{Type: "PerformanceManager", Value: "PerfMgr"}
	return simulator.Map.Get(reference).(*simulator.PerformanceManager)
}

func denied(ctx *simulator.Context, right string) *soap.Fault {
	if ctx.Session.UserName != "reader" || strings.HasPrefix(right, "System.") {
		return nil
	}
	return simulator.Fault("Permission to perform this operation was denied.", &types.NoPermission{PrivilegeId: right})
}

func (g *gaps) HasPrivilegeOnEntities(ctx *simulator.Context, asked *types.HasPrivilegeOnEntities) soap.HasFault {
	reply := &types.HasPrivilegeOnEntitiesResponse{}
	for _, entity := range asked.Entity {
		rights := types.EntityPrivilege{Entity: entity}
		for _, right := range asked.PrivId {
			granted := types.PrivilegeAvailability{PrivId: right, IsGranted: denied(ctx, right) == nil}
			rights.PrivAvailability = append(rights.PrivAvailability, granted)
		}
		reply.Returnval = append(reply.Returnval, rights)
	}
	return &methods.HasPrivilegeOnEntitiesBody{Res: reply}
}

// later runs a task once its request has been answered.
func later(task *simulator.Task) types.ManagedObjectReference {
	time.AfterFunc(200*time.Millisecond, func() {
		world.Lock()
		defer world.Unlock()
		task.Run()
	})
	return task.Self
}

func objection(vm *simulator.VirtualMachine, host *simulator.HostSystem) types.BaseMethodFault {
	if host.Runtime.InMaintenanceMode || host.Runtime.ConnectionState != types.HostSystemConnectionStateConnected {
		return &types.InvalidHostState{}
	}
	if vm.Name == control.Refuse || loads[vm.Self.Value].Device {
		return &types.DeviceNotSupported{Device: "serial port"}
	}
	return nil
}

func (g *gaps) CheckRelocateTask(asked *types.CheckRelocate_Task) soap.HasFault {
	vm := simulator.Map.Get(asked.Vm).(*simulator.VirtualMachine)
	task := simulator.CreateTask(vm, "checkRelocate", func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		result := types.CheckResult{Vm: &asked.Vm, Host: asked.Spec.Host}
		if fault := objection(vm, simulator.Map.Get(*asked.Spec.Host).(*simulator.HostSystem)); fault != nil {
			result.Error = []types.LocalizedMethodFault{{Fault: fault, LocalizedMessage: "It cannot be migrated."}}
		}
		return types.ArrayOfCheckResult{CheckResult: []types.CheckResult{result}}, nil
	})
	return &methods.CheckRelocate_TaskBody{Res: &types.CheckRelocate_TaskResponse{Returnval: later(task)}}
}

func (g *gaps) RelocateVMTask(ctx *simulator.Context, asked *types.RelocateVM_Task) soap.HasFault {
	if fault := denied(ctx, "Resource.HotMigrate"); fault != nil {
		return &methods.RelocateVM_TaskBody{Fault_: fault}
	}
	vm := simulator.Map.Get(types.ManagedObjectReference{Type: "VirtualMachine", Value: g.value}).(*simulator.VirtualMachine)
	host := simulator.Map.Get(*asked.Spec.Host).(*simulator.HostSystem)
	control.Changes = append(control.Changes, fmt.Sprintf("move %s to %s", vm.Name, host.Name))
	task := simulator.CreateTask(vm, "relocate", func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		if vm.Name == control.FailLate {
			return nil, &types.Timedout{}
		}
		if fault := objection(vm, host); fault != nil {
			return nil, fault
		}
		place(vm, host)
		sum()
		return nil, nil
	})
	return &methods.RelocateVM_TaskBody{Res: &types.RelocateVM_TaskResponse{Returnval: later(task)}}
}

// maintenance times out on a host that still runs a VM, as it does without DRS.
func (g *gaps) maintenance(verb string) types.ManagedObjectReference {
	host := simulator.Map.Get(types.ManagedObjectReference{Type: "HostSystem", Value: g.value}).(*simulator.HostSystem)
	control.Changes = append(control.Changes, verb+" "+host.Name)
	return later(simulator.CreateTask(host, verb, func(*simulator.Task) (types.AnyType, types.BaseMethodFault) {
		for _, vm := range host.Vm {
			if verb == "enter" && !loads[vm.Value].Agent {
				return nil, &types.Timedout{}
			}
		}
		host.Runtime.InMaintenanceMode = verb == "enter"
		return nil, nil
	}))
}

func (g *gaps) EnterMaintenanceModeTask(ctx *simulator.Context, _ *types.EnterMaintenanceMode_Task) soap.HasFault {
	if fault := denied(ctx, "Host.Config.Maintenance"); fault != nil {
		return &methods.EnterMaintenanceMode_TaskBody{Fault_: fault}
	}
	return &methods.EnterMaintenanceMode_TaskBody{Res: &types.EnterMaintenanceMode_TaskResponse{Returnval: g.maintenance("enter")}}
}

func (g *gaps) ExitMaintenanceModeTask(_ *types.ExitMaintenanceMode_Task) soap.HasFault {
	return &methods.ExitMaintenanceMode_TaskBody{Res: &types.ExitMaintenanceMode_TaskResponse{Returnval: g.maintenance("exit")}}
}

// figure is a counter's value for the step that ends at `end`. Ready is one percent for each core that is used.
func figure(vm Vm, counter string, end, seconds int64) int64 {
	sum, count := 0.0, 0.0
	for at := end; at > end-seconds; at -= step {
		if cores := vm.Cores[len(vm.Cores)-1-int((lastStep-at)/step)%len(vm.Cores)]; cores >= 0 {
			sum, count = sum+cores, count+1
		}
	}
	switch {
	case count == 0:
		return -1
	case counter == "cpu.usagemhz":
		return int64(math.Round(sum / count * coreMhz))
	case counter == "cpu.ready":
		return int64(math.Round(sum / count * 10 * float64(seconds) * float64(vm.Vcpus)))
	}
	return int64(vm.Mib) * 512
}

// QueryPerf answers as CSV only, since govmomi leaves zeros out of the other form.
func (g *gaps) QueryPerf(asked *types.QueryPerf) soap.HasFault {
	metrics, names, reply := 0, map[int32]string{}, &types.QueryPerfResponse{}
	for _, spec := range asked.QuerySpec {
		metrics += len(spec.MetricId)
	}
	if metrics > control.MostMetrics {
		control.RefusedQueries++
		said := "This operation is restricted by the administrator - 'vpxd.stats.maxQueryMetrics'."
		return &methods.QueryPerfBody{Fault_: simulator.Fault(said, &types.RestrictedByAdministrator{Details: said})}
	}
	for _, it := range performance().PerfCounter {
		names[it.Key] = it.GroupInfo.GetElementDescription().Key + "." + it.NameInfo.GetElementDescription().Key
	}
	for _, spec := range asked.QuerySpec {
		// A range that crosses intervals comes back at the coarsest.
		seconds := kept[len(kept)-1][0]
		for _, it := range kept {
			if it[0] >= int64(spec.IntervalId) && spec.StartTime.Unix() >= time.Now().Unix()-it[1] {
				seconds = min(seconds, it[0])
			}
		}
		csv := &types.PerfEntityMetricCSV{PerfEntityMetricBase: types.PerfEntityMetricBase{Entity: spec.Entity}}
		var ends []int64
		var stamps []string
		for end := (spec.StartTime.Unix()/seconds + 1) * seconds; end <= min(spec.EndTime.Unix(), lastStep); end += seconds {
			ends, stamps = append(ends, end), append(stamps, fmt.Sprint(seconds), time.Unix(end, 0).UTC().Format(time.RFC3339))
		}
		for _, id := range spec.MetricId {
			var texts []string
			for _, end := range ends {
				texts = append(texts, fmt.Sprint(figure(loads[spec.Entity.Value], names[id.CounterId], end, seconds)))
			}
			series := types.PerfMetricSeries{Id: id}
			csv.Value = append(csv.Value, types.PerfMetricSeriesCSV{PerfMetricSeries: series, Value: strings.Join(texts, ",")})
		}
		csv.SampleInfoCSV = strings.Join(stamps, ",")
		reply.Returnval = append(reply.Returnval, csv)
	}
	return &methods.QueryPerfBody{Res: reply}
}
