//! The layouts of other tools that have a reader of their own. The files are written from each tool's documented columns.

use plimsoll_import::read::Unit;
use plimsoll_import::{ReadOptions, Reading};

use crate::{assert_refused, read, read_with, rows, series, usage, warnings};

fn percent() -> ReadOptions<'static> {
    ReadOptions { unit: Some(Unit::Percent), vcpus: Some(4), ..ReadOptions::default() }
}

fn four_vcpus() -> ReadOptions<'static> {
    ReadOptions { vcpus: Some(4), ..ReadOptions::default() }
}

fn memory(reading: &Reading, vm: usize) -> String {
    series(reading.trace.vms()[vm].memory_used().unwrap_or_default())
}

#[test]
fn influx_names_the_guest_by_host_and_the_node_by_nodename() {
    let text = rows(
        "name,time,cpu,cpus,host,maxmem,mem,name,nodename,object,status,vmid",
        &[
            "system,@000000000,0.25,2,web,4294967296,1073741824,web,pve1,QEMU,running,100.0",
            "system,@000000000,0.5,4,pg,4294967296,2147483648,pg,pve2,lxc,running,200",
            "system,@000000000,0,4,off,4294967296,0,off,pve2,qemu,stopped,102",
            "system,@000000000,,,pve1,,,,,nodes,,",
        ],
    );
    let reading = read(&text);
    assert_eq!([usage(&reading), memory(&reading, 1)], ["pg: 2 2 2; web: 0.5 0.5 0.5", "1 1 1"]);
    let web = &reading.trace.vms()[1];
    assert_eq!((&*web.id, web.host.last().unwrap().as_str(), web.memory_gib), ("qemu/100", "pve1", Some(4.0)));

    let twins = ["system,@,0.1,2,fw,pve-a,qemu,100", "system,@,0.8,8,fw,pve-b,qemu,100"];
    assert_refused(&rows("name,time,cpu,cpus,host,nodename,object,vmid", &twins), &percent(), "\"fw on pve-b\"");
}

#[test]
fn influx_reads_grouped_tags_and_the_tables_of_version_2() {
    let grouped = rows("name,tags,time,mean", &["system,\"host=web,nodename=pve1,vmid=100\",@,25"]);
    assert_eq!(usage(&read_with(&grouped, &percent())), "web: 1 1 1");
    assert_refused(&grouped, &four_vcpus(), "--unit");

    let notes = "#group,false,false,false,false\n#datatype,string,long,dateTime:RFC3339,double\n#default,_result,,,\n";
    let nodes =
        rows(",result,table,_time,_value,_field,_measurement,host,object", &[",,0,@,0.9,cpu,cpustat,pve1,nodes"]);
    let fields = ["0.25,cpu", "2,cpus", "3221225472,mem", "1073741824,memhost", "running,status", "77,netin"];
    let fields = fields.map(|field| format!(",,1,@,{field},system,web,pve1,qemu,100"));
    let header = ",result,table,_time,_value,_field,_measurement,host,nodename,object,vmid";
    let reading = read(&format!("{notes}{nodes}\n{notes}{}", rows(header, &fields.each_ref().map(String::as_str))));
    assert_eq!([usage(&reading), memory(&reading, 0), warnings(&reading)], ["web: 0.5 0.5 0.5", "1 1 1", ""]);
}

#[test]
fn zabbix_is_read_by_its_clock() {
    for (header, lines, expected) in [
        ("itemid,clock,value,ns", &["42310,@,25,9", "42311,@,50,9"][..], "42310: 1 1 1; 42311: 2 2 2"),
        ("host,name,itemid,clock,value", &["web,CPU utilization,42310,@,25"], "web: 1 1 1"),
    ] {
        assert_eq!(usage(&read_with(&rows(header, lines), &percent())), expected);
    }
    let trends = "itemid,clock,num,value_min,value_avg,value_max\n7,1774396800,60,1,25,99\n7,1774400400,60,1,50,99";
    assert_eq!(usage(&read_with(trends, &percent())), "7: 1 2");
    let two_items = rows("host,key_,clock,value", &["web,system.cpu.util,@,25", "web,vm.memory.util,@,70"]);
    assert_refused(&two_items, &percent(), "\"vm.memory.util\"");
}

const VROPS: &str = r#""Name","Interval Breakdown","VM|CPU|Demand (MHz)|Max","VM|CPU|Demand (MHz)|Avg","VM|CPU|Ready (%)|Max","VM|Memory|Consumed (KB)|Avg"
"app01","11:00 PM 10 March 2026","9,000.5","2,500.0","0.30","2,097,152"
"app01","12:00 AM 11 March 2026","9,000.5","5 GHz","0.31","3,145,728"
"app01","1:00 AM 11 March 2026","9,000.5","-","0.31","-"
"app01","2:00 AM 11 March 2026","9,000.5","625","0.32","1,048,576"
"#;

#[test]
fn a_vrops_view_gives_average_demand_and_warns_that_hours_hide_bursts() {
    let by_speed = ReadOptions { core_mhz: Some(2500.0), ..ReadOptions::default() };
    let by_scale = ReadOptions { unit: Some(Unit::Cores), scale: Some(0.0004), ..ReadOptions::default() };
    for options in [&by_speed, &by_scale] {
        let reading = read_with(VROPS, options);
        assert_eq!([usage(&reading), memory(&reading, 0)], ["app01: 1 2 - 0.25", "2 3 - 1"]);
        assert_eq!((reading.trace.has_ready(), warnings(&reading).lines().count()), (false, 1));
        assert!(warnings(&reading).contains("hides bursts"));
    }
    assert_refused(VROPS, &ReadOptions::default(), "--core-mhz");
    assert_refused(&VROPS.replace("(MHz)|Avg", "(MHz)|Min"), &by_speed, "the average of CPU|Demand");
    assert_refused(&VROPS.replace("VM|", "Host|"), &by_speed, "hosts and clusters");
}

#[test]
fn megahertz_take_their_speed_from_the_flag_or_the_file() {
    let options = ReadOptions { core_mhz: Some(2000.0), ..ReadOptions::default() };
    for (header, line) in [
        ("time,vm,cpu_usage_mhz", "@,web,3000"),
        ("time,web (MHz)", "@,3000"),
        ("time,CPU cores,CPU usage [MHZ]", "@,4,3000"),
        ("Timestamp,Value,MetricId,Entity", "@,3000,cpu.usagemhz.average,web"),
    ] {
        assert_eq!(usage(&read_with(&rows(header, &[line]), &options)), "web: 1.5 1.5 1.5", "{header}");
        assert_refused(&rows(header, &[line]), &ReadOptions::default(), "--core-mhz");
    }
    let sized = rows("time,CPU cores,CPU capacity provisioned [MHZ],CPU usage [MHZ]", &["@,4,12000,3000"]);
    assert_eq!(usage(&read(&sized)), "web: 1 1 1");
}

#[test]
fn used_memory_becomes_gib_and_what_the_host_measured_comes_first() {
    for (header, line) in [
        ("time,vm,cores,memory_used_gib", "@,web,1,2"),
        ("time,vm,cores,Memory used (MB)", "@,web,1,2048"),
        ("time,vm,cores,memory_gib,memory usage %", "@,web,1,8,25"),
        ("time,CPU cores,CPU usage [%],Memory usage [%],Memory usage [KB]", "@,4,25,99,2097152"),
    ] {
        assert_eq!(memory(&read(&rows(header, &[line])), 0), "2 2 2", "{header}");
    }
    let get_stat = |lines: &[&str]| read_with(&rows("Timestamp,Value,MetricId,Entity", lines), &four_vcpus());
    let [cpu, active] = ["@,25,cpu.usage.average,web", "@,1048576,mem.active.average,web"];
    let both = get_stat(&[active, "@,9000,cpu.usagemhz.average,web", cpu, "@,3145728,mem.consumed.average,web"]);
    assert_eq!([usage(&both), memory(&both, 0), warnings(&both)], ["web: 1 1 1", "3 3 3", ""]);
    let only_active = get_stat(&[cpu, active]);
    assert!(memory(&only_active, 0).is_empty() && warnings(&only_active).contains("active memory is left out"));

    let rrddata = r#"[{"time": 1774396800, "cpu": 0.5, "maxcpu": 2, "mem": 3221225472, "memhost": 1073741824},
        {"time": 1774397100, "cpu": 0.5, "maxcpu": 2, "mem": 3221225472}, {"time": 1774397400, "cpu": 0.5, "maxcpu": 2}]"#;
    assert_eq!(memory(&read(rrddata), 0), "1 3 -");
    assert!(warnings(&read(&rows("time,vm,cores,memory_gib,memory_used_gib", &["@,a,1,4,4000"]))).contains("far more"));
}

#[test]
fn a_saved_reply_of_prometheus_is_read_unless_it_is_no_usage() {
    let reply = |more: &str, labels: &[&str]| {
        let values = r#"[[1774396800, "25"], [1774397100, "NaN"], [1774397400.0, "50"]]"#;
        let all: Vec<_> =
            labels.iter().map(|labels| format!(r#"{{"metric": {{{labels}}}, "values": {values}}}"#)).collect();
        format!(r#"{{"status": "success", {more} "data": {{"resultType": "matrix", "result": [{}]}}}}"#, all.join(","))
    };
    let two = reply("", &[r#""domain": "a", "job": "x""#, r#""domain": "b", "job": "x""#]);
    assert_eq!(usage(&read_with(&two, &percent())), "a: 1 - 2; b: 1 - 2");
    assert_refused(&two, &four_vcpus(), "--unit");
    let partial = read_with(&reply(r#""isPartial": true,"#, &[""]), &percent());
    assert!(usage(&partial) == "web: 1 - 2" && warnings(&partial).contains("partial"));
    let unusual = reply("", &[r#""guest": "a", "box": "h1""#]);
    assert_refused(&unusual, &percent(), "--vm-label");
    let labelled = read_with(&unusual, &ReadOptions { vm_label: Some("guest"), host_label: Some("box"), ..percent() });
    assert_eq!(labelled.trace.vms()[0].host.last().unwrap(), "h1");
    assert_refused(&reply("", &[r#""__name__": "cpu_seconds_total", "vm": "a""#]), &percent(), "is a counter");
    assert_refused(r#"{"status": "error", "error": "timeout"}"#, &percent(), "the query failed: timeout");
}

#[test]
fn cloudwatchs_metric_data_keeps_the_averages_of_cpu() {
    let reply = |all: &[(&str, &str)]| {
        let times = r#""Timestamps": ["2026-03-25T00:05:00+00:00", 1774396800], "Values": [50, 25]"#;
        let all: Vec<_> =
            all.iter().map(|(id, label)| format!(r#"{{"Id": "{id}", "Label": "{label}", {times}}}"#)).collect();
        format!(r#"{{"MetricDataResults": [{}], "Messages": []}}"#, all.join(","))
    };
    for (all, expected) in [
        (&[("m1", "CPUUtilization")][..], "web: 1 2"),
        (&[("a", "CPUUtilization"), ("b", "CPUUtilization")], "a: 1 2; b: 1 2"),
        (&[("m1", "i-1 CPUUtilization"), ("m2", "i-1 NetworkIn"), ("m3", "i-1 CPUUtilization Maximum")], "i-1: 1 2"),
        (&[("cpu_avg", "CPUUtilization"), ("cpu_max", "CPUUtilization")], "web: 1 2"),
    ] {
        assert_eq!(usage(&read_with(&reply(all), &four_vcpus())), expected);
    }
    assert_refused(&reply(&[("m1", "shop")]), &four_vcpus(), "--unit");
    assert_refused(&reply(&[("m1", "NetworkIn")]), &percent(), "NetworkIn");
}

#[test]
fn azure_names_the_vm_in_the_id_of_its_metric() {
    let text = r#"{"cost": 0, "value": [
        {"name": {"value": "Disk Read Bytes"}, "timeseries": [{"data": [{"timeStamp": "2026-03-25T00:00:00Z", "average": 9}]}]},
        {"id": "/subscriptions/s/resourceGroups/Shop/providers/Microsoft.Compute/virtualMachines/cart/providers/Microsoft.Insights/metrics/Percentage CPU",
         "name": {"value": "Percentage CPU"}, "unit": "Percent", "timeseries": [{"metadatavalues": [], "data": [
            {"timeStamp": "2026-03-25T00:00:00Z", "average": 25}, {"timeStamp": "2026-03-25T00:05:00Z"},
            {"timeStamp": "2026-03-25T00:10:00+00:00", "average": 50, "maximum": null}]}]}]}"#;
    let reading = read_with(text, &four_vcpus());
    assert_eq!((usage(&reading).as_str(), &*reading.trace.vms()[0].id), ("cart: 1 - 2", "shop/cart"));
    let peaks = text.replace(", \"maximum\": null", "").replace("average", "maximum");
    assert_refused(&peaks, &four_vcpus(), "--aggregation Average");
    assert_refused(&text.replace("virtualMachines", "virtualMachineScaleSets"), &four_vcpus(), "scale set");
}
