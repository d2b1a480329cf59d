//! `plimsoll` and `ipmitool` in a Linux guest, through the kernel's IPMI driver and QEMU's KCS interface.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use plimsoll_tests::linux::{Daemon, tcp};
use plimsoll_tests::{Run, Sandbox, binary, fleet, root};

use crate::ipmi::{sensor_row, shows};
use crate::{Agent, Running, bytes};

/// A few steps. With so few paths the guest's warm-up is quick.
fn risk() -> String {
    format!("risk {} --from 2026-01-09T23:30:00Z --host tight --paths 64 --limit 0.002 --format csv", fleet::FILES)
}

/// Each part of its output ends in a line of `==`.
fn init() -> String {
    format!(
        "#!/busybox sh
        /busybox mount -t devtmpfs dev /dev; /busybox mount -t proc proc /proc; /busybox stty -echo
        (/busybox sleep 600; /busybox poweroff -f) &
        for module in msghandler devintf si; do /busybox insmod /ipmi_$module.ko*; done
        /ipmitool sensor; echo ==
        /plimsoll {} --controller ipmi:/dev/ipmi0 --timeout 60s 2>/errors; /busybox cat /errors; echo ==
        /ipmitool sensor; echo ==
        read go
        /ipmitool sensor; echo ==
        /busybox poweroff -f",
        risk()
    )
}

/// Packs the sandbox, the programs and their libraries as an initial file system.
fn initramfs(sandbox: &Sandbox) -> PathBuf {
    sandbox.write("init", init());
    let script = r#"mkdir -p root/dev root/proc; cp trace.csv models.json cluster.toml init root; cd root
        cp "$1"/busybox "$1"/*.ko* "$2" "$(command -v ipmitool)" .; chmod +x init
        cp -L --parents /usr/share/zoneinfo/UTC $(ldd plimsoll ipmitool | grep -o '/[^ ]*' | sort -u) .
        find . | ./busybox cpio -o -H newc > ../initramfs"#;
    let mut pack = Command::new("sh");
    pack.args(["-ec", script, "pack"]).arg(root().join("target/guest")).arg(binary("plimsoll"));
    Run::of(pack.current_dir(sandbox.path(""))).succeeds();
    sandbox.path("initramfs")
}

/// Stands where a BMC's KCS driver would: turns the messages of QEMU's `ipmi-bmc-extern` into terminal mode, and back.
fn relay(qemu: &UnixStream, controller: &UnixStream) -> std::io::Result<()> {
    const END: u8 = 0xA0;
    const END_OF_COMMAND: u8 = 0xA1;
    const ESCAPE: u8 = 0xAA;
    let mut responses = BufReader::new(controller).lines();
    for chunk in BufReader::new(qemu).split(END) {
        let chunk = chunk?;
        let mut escaped = chunk.rsplit(|&byte| byte == END_OF_COMMAND).next().unwrap().iter();
        let unescape =
            || escaped.next().map(|&byte| if byte == ESCAPE { escaped.next().unwrap() & !0x10 } else { byte });
        let message: Vec<u8> = std::iter::from_fn(unescape).collect();
        let [id, function, ref rest @ .., _checksum] = message[..] else { continue };
        let hex: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        (&*controller).write_all(format!("[{function:02x}00{hex}]\r\n").as_bytes())?;

        let line = responses.next().expect("the controller answers")?;
        let digits = line.trim_matches(['[', ']']).as_bytes();
        let mut response: Vec<u8> = digits.chunks(2).flat_map(|pair| bytes(str::from_utf8(pair).unwrap())).collect();
        // QEMU has its id first, where terminal mode has its sequence number second.
        (response[0], response[1]) = (id, response[0]);
        response.push(response.iter().fold(0_u8, |sum, &byte| sum.wrapping_sub(byte)));
        let escape =
            |byte| if [END, END_OF_COMMAND, ESCAPE].contains(&byte) { vec![ESCAPE, byte | 0x10] } else { vec![byte] };
        (&*qemu).write_all(&response.into_iter().flat_map(escape).chain([END]).collect::<Vec<_>>())?;
    }
    Ok(())
}

#[test]
#[ignore = "needs QEMU and the BMC peers"]
fn a_guest_drives_the_controller_in_band_and_ipmitool_reads_it() {
    let sandbox = fleet::sandbox();
    let daemon = Daemon::start(&sandbox, &format!("{} ipmi+unix:link", tcp(&sandbox)));
    let (kcs, link) =
        (UnixListener::bind(sandbox.path("kcs")).unwrap(), UnixStream::connect(sandbox.path("link")).unwrap());
    std::thread::spawn(move || relay(&kcs.accept()?.0, &link));

    let mut qemu = Command::new("qemu-system-x86_64");
    // QEMU 7.2 crashes without `reconnect`.
    let options = "-accel tcg -m 768 -nodefaults -display none -serial stdio -no-reboot \
        -chardev socket,id=bmc,path=kcs,reconnect=1 -device ipmi-bmc-extern,id=bmc0,chardev=bmc \
        -device isa-ipmi-kcs,bmc=bmc0";
    qemu.args(options.split_whitespace()).args(["-append", "console=ttyS0 loglevel=1 panic=-1 no_timer_check"]);
    qemu.arg("-kernel").arg(root().join("target/guest/vmlinuz")).arg("-initrd").arg(initramfs(&sandbox));
    let mut guest =
        Running(qemu.current_dir(sandbox.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut console = BufReader::new(guest.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut next_part = || console.by_ref().take_while(|line| line != "==").map(|line| line + "\n").collect::<String>();

    assert_eq!(sensor_row(&next_part()).0, None);
    let in_process = sandbox.run(&risk()).succeeds();
    assert_eq!(next_part(), in_process);
    let percent = 100.0 * in_process.lines().last().unwrap().split(',').nth(2).unwrap().parse::<f64>().unwrap();
    let printed = next_part();
    assert!(
        percent > 1.0 && shows(sensor_row(&printed).0, percent) && sensor_row(&printed).1 == "nc",
        "{percent}: {printed}"
    );

    let mut agent = Agent::new(&daemon.address);
    agent.overload();
    agent.fall_silent();
    guest.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(sensor_row(&next_part()), (None, "na", "10.000"));
}
