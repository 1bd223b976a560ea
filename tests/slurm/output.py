"""Synthetic output of `scontrol`, in the shape of the samples."""

from tests.lines import HOUR, START

NOW = int(START.timestamp())


def node(name, state="IDLE", gres="gpu:a100:4", partitions="gpu", **texts):
    reason = [f"Reason={texts['reason']} [root@{NOW}]"] if "reason" in texts else []
    lines = [
        f"NodeName={name} Arch=x86_64 CoresPerSocket=1 ",
        "CPUAlloc=0 CPUEfctv=16 CPUTot=16 CPULoad=2.30",
        f"AvailableFeatures={texts.get('features', '(null)')}\n   ActiveFeatures=(null)",
        f"Gres={gres}",
        f"NodeAddr={name} NodeHostName={texts.get('host', name)} Port=25635 Version=24.11.5",
        "OS=Linux 6.1.0-18-amd64 #1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01) ",
        "RealMemory=64000 AllocMem=3000 FreeMem=22528 Sockets=16 Boards=1",
        f"State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A",
        f"Partitions={partitions} ",
        f"BootTime={NOW} SlurmdStartTime={NOW}\n   LastBusyTime={NOW}",
        "CfgTRES=cpu=16,mem=62.50G,billing=16\n   AllocTRES=\n   CurrentWatts=0 AveWatts=0",
        *reason,
        *(f"{key.title()}={texts[key]}" for key in ("comment", "extra") if texts.get(key)),
    ]
    return "\n   ".join(lines) + "\n\n"


def job(number, nodes=1, *, gpus=4, ran=2, left=1, requeue=1, partition="gpu", **other):
    """`nodes` gives a running job's GPU indices by node, or how many nodes a waiting job needs."""
    held = nodes if isinstance(nodes, dict) else {}
    total = sum(map(len, held.values())) if held else gpus * nodes
    start, end = (NOW - ran * HOUR, left and NOW + left * HOUR) if held else (None, None)
    state = other.get("state", "RUNNING" if held else "PENDING")
    groups = (
        f"  Nodes={name} CPU_IDs=0 Mem=1000 GRES="
        + f"gpu:a100:{len(indices)}(IDX:{','.join(map(str, indices))})" * bool(indices)
        for name, indices in held.items()
    )
    lines = [
        f"JobId={number} JobName={other.get('name', 'train')}",
        "SLUID=s55XMAPWH4K900",
        "UserId=ann(5001) GroupId=ann(5001) MCS_label=N/A",
        "Priority=1 Nice=0 Account=vision QOS=normal",
        f"JobState={state} Reason={other.get('reason', 'None')} Dependency=(null)",
        f"Requeue={requeue} Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0\n   DerivedExitCode=0:0",
        f"RunTime={ran * bool(held):02}:00:00 TimeLimit=2-00:00:00 TimeMin=N/A",
        f"SubmitTime={NOW} EligibleTime={NOW}\n   AccrueTime={NOW}",
        f"StartTime={start or 'Unknown'} EndTime={end or 'Unknown'} Deadline=N/A",
        f"SuspendTime=None SecsPreSuspend=0 LastSchedEval={NOW} Scheduler=Main",
        f"Partition={partition} AllocNode:Sid=localhost:2335",
        "ReqNodeList=(null) ExcNodeList=(null)",
        f"NodeList={','.join(held)}",
        f"NumNodes={len(held) or nodes} NumCPUs=1 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*",
        f"ReqTRES=cpu=1,mem=1000M,node=1,billing=1{f',gres/gpu={total}' * bool(total)}",
        "Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*",
        *[f"JOB_GRES={f'gpu:a100:{total}' if total else '(null)'}", *groups] * bool(held),
        "MinCPUsNode=1 MinMemoryCPU=1000M MinTmpDiskNode=0\n   Features=(null) DelayBoot=00:00:00",
        "OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)",
        "Command=/home/ann/job.sh\n   WorkDir=/home/ann",
        "StdErr=/dev/null\n   StdIn=/dev/null\n   StdOut=/dev/null",
        *[f"TresPerNode=gres/gpu:{gpus}"] * (not held),
    ]
    return "\n   ".join(lines) + "\n\n"
