# Written by deploy/make_crds.py. They are templates so that an upgrade updates them,
# and are kept when the chart is uninstalled.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodehealths.nodeward.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: nodeward.io
  scope: Cluster
  names:
    kind: NodeHealth
    plural: nodehealths
    categories: [nodeward]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Action, jsonPath: .status.action, type: string}
    - {name: Later-Action, jsonPath: .status.laterAction, type: string}
    - {name: Urgency, jsonPath: .status.urgency, type: string}
    - {name: Unchecked, jsonPath: .status.unchecked, type: string}
    - {name: Heard, jsonPath: .status.heardAt, type: date}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              order:
                type: object
                required: [id, repair, task, bootId]
                properties:
                  id: {type: string}
                  repair: {type: string}
                  task:
                    type: string
                    enum: [reboot_node, reset_gpu, restart_plugin, site_task, verify]
                  bootId: {type: string}
                  gpus:
                    type: array
                    items: {type: string}
                  borrowedCordon: {type: boolean}
                  needsGo: {type: boolean}
                  go: {type: boolean}
                  laterTask:
                    type: string
                    enum: [reboot_node, reset_gpu, restart_plugin, site_task, verify]
                    nullable: true
                  name: {type: string}
                  level: {type: integer}
                nullable: true
            nullable: true
          status:
            type: object
            required: [bootId]
            properties:
              bootId: {type: string}
              gpus:
                type: array
                items:
                  type: object
                  properties:
                    pci: {type: string, nullable: true}
                    uuid: {type: string, nullable: true}
                    model: {type: string, nullable: true}
                    device: {type: string}
                    action: {type: string}
                    urgency: {type: string, nullable: true}
                    reason: {type: string}
                    broken: {type: boolean}
                    firstFault: {type: string, nullable: true}
                    lastFault: {type: string, nullable: true}
                    events: {type: integer}
                    remapPending: {type: boolean}
                    remaps: {type: integer}
                    remapFailures: {type: integer}
                    repairs: {type: integer}
                    resetWith:
                      type: array
                      items: {type: string}
                      nullable: true
                    holders:
                      type: array
                      items: {type: string}
                      nullable: true
                    kind: {type: string, nullable: true}
                    part: {type: string, nullable: true}
                    unfit: {type: boolean}
                    laterAction: {type: string, nullable: true}
                    slices: {type: integer}
              action: {type: string}
              urgency: {type: string, nullable: true}
              unchecked: {type: string, nullable: true}
              receipt:
                type: object
                required: [order, result]
                properties:
                  order: {type: string}
                  result: {type: string}
                  detail: {type: string}
                  tests:
                    type: array
                    items:
                      type: object
                      required: [name, result]
                      properties:
                        name: {type: string}
                        result: {type: string}
                        detail: {type: string}
                nullable: true
              notes:
                type: array
                items: {type: string}
              heardAt: {type: string, nullable: true}
              laterAction: {type: string, nullable: true}
              memory: {type: string}
              restartsPlugin: {type: boolean}
              siteTasks:
                type: array
                items: {type: string}
              captureSeconds: {type: integer}
              setup:
                type: object
                additionalProperties: {type: string}
              noRepair: {type: boolean}
              unrunnable:
                type: object
                additionalProperties: {type: string}
            nullable: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderepairs.nodeward.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: nodeward.io
  scope: Cluster
  names:
    kind: NodeRepair
    plural: noderepairs
    categories: [nodeward]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Phase, jsonPath: .status.repair.phase, type: string}
    - {name: Action, jsonPath: .status.repair.action, type: string}
    - {name: Later-Action, jsonPath: .status.repair.laterAction, type: string}
    - {name: Since, jsonPath: .status.repair.since, type: date}
    - {name: Reason, jsonPath: .status.repair.reason, type: string}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              request:
                type: object
                required: [id, repair, verb]
                properties:
                  id: {type: string}
                  repair: {type: string}
                  verb:
                    type: string
                    enum: [approve, cancel, release]
                  by: {type: string}
                nullable: true
            nullable: true
          status:
            type: object
            required: [repair]
            properties:
              repair:
                type: object
                required: [id, node, phase, since, action, urgency, fault, noticedAt]
                properties:
                  id: {type: string}
                  node: {type: string}
                  phase: {type: string}
                  since: {type: string}
                  action: {type: string}
                  urgency: {type: string}
                  fault: {type: string}
                  noticedAt: {type: string}
                  reason: {type: string}
                  gpus:
                    type: array
                    items: {type: string}
                  cards:
                    type: array
                    items: {type: string}
                  suspects:
                    type: array
                    items: {type: string}
                  bootId: {type: string}
                  cause: {type: string}
                  tasks:
                    type: array
                    items: {type: string}
                  tasksDone: {type: integer}
                  attempts:
                    type: object
                    additionalProperties: {type: integer}
                  resets: {type: integer}
                  reboots: {type: integer}
                  refusals: {type: integer}
                  orders: {type: integer}
                  order:
                    type: object
                    required: [id, repair, task, bootId]
                    properties:
                      id: {type: string}
                      repair: {type: string}
                      task: {type: string}
                      bootId: {type: string}
                      gpus:
                        type: array
                        items: {type: string}
                      borrowedCordon: {type: boolean}
                      needsGo: {type: boolean}
                      go: {type: boolean}
                      laterTask: {type: string, nullable: true}
                      name: {type: string}
                      level: {type: integer}
                    nullable: true
                  failure: {type: string, nullable: true}
                  holds:
                    type: array
                    items:
                      type: object
                      required: [cost, subjects, reason, release]
                      properties:
                        cost: {type: string}
                        subjects:
                          type: array
                          items: {type: string}
                        reason: {type: string}
                        release: {type: string}
                  moves:
                    type: array
                    items:
                      type: object
                      required: [pod, to, from]
                      properties:
                        pod: {type: string}
                        to: {type: string}
                        from: {type: string}
                  leaving:
                    type: array
                    items: {type: string}
                  abandons: {type: boolean}
                  retryAt: {type: string, nullable: true}
                  overdue: {type: boolean}
                  approvedBy: {type: string, nullable: true}
                  borrowedCordon: {type: boolean}
                  request: {type: string}
                  outcome: {type: string, nullable: true}
                  dismissed:
                    type: array
                    items: {type: string}
                  hit:
                    type: object
                    additionalProperties: {type: string}
                  evicted:
                    type: array
                    items: {type: string}
                  faultAt: {type: string, nullable: true}
                  cordonedAt: {type: string, nullable: true}
                  startedAt: {type: string, nullable: true}
                  drainedAt: {type: string, nullable: true}
                  repairedAt: {type: string, nullable: true}
                  finishedAt: {type: string, nullable: true}
                  timeline:
                    type: array
                    items:
                      type: object
                      required: [time, phase, reason]
                      properties:
                        time: {type: string}
                        phase: {type: string}
                        reason: {type: string}
                        laterPhase: {type: string, nullable: true}
                  parts:
                    type: array
                    items: {type: string}
                  laterAction: {type: string, nullable: true}
                  laterPhase: {type: string, nullable: true}
                  timedFrom: {type: string, nullable: true}
                  lastTask:
                    type: object
                    required: [id, repair, task, bootId]
                    properties:
                      id: {type: string}
                      repair: {type: string}
                      task: {type: string}
                      bootId: {type: string}
                      gpus:
                        type: array
                        items: {type: string}
                      borrowedCordon: {type: boolean}
                      needsGo: {type: boolean}
                      go: {type: boolean}
                      laterTask: {type: string, nullable: true}
                      name: {type: string}
                      level: {type: integer}
                    nullable: true
                  unheardIn: {type: string, nullable: true}
                  memory: {type: string}
                  seenBoot: {type: string}
                  bootedAt: {type: string, nullable: true}
                  hungAt: {type: string, nullable: true}
                  recordons: {type: boolean}
                  tolerant:
                    type: array
                    items: {type: string}
                  comebacks: {type: integer}
                  capacity:
                    type: object
                    additionalProperties: {type: integer}
                  worked: {type: boolean}
                  harmedAt: {type: string, nullable: true}
                  goneIn: {type: string, nullable: true}
                  cost:
                    type: object
                    required: [drain_gpu_hours, idle_gpus]
                    properties:
                      drain_gpu_hours: {type: number}
                      idle_gpus: {type: integer}
                    nullable: true
                  outlook: {type: string}
                  waitedFrom: {type: string, nullable: true}
                  notified:
                    type: array
                    items:
                      type: object
                      required: [job, members, seconds]
                      properties:
                        job: {type: string}
                        members:
                          type: array
                          items: {type: string}
                        seconds: {type: number}
                        checkpoint: {type: number}
                  notifiedAt: {type: string, nullable: true}
                  maintenance: {type: string}
                  siteTask: {type: string}
                  dueAt: {type: string, nullable: true}
                  maintained:
                    type: array
                    items: {type: string}
                  asksTest: {type: boolean}
                  testJob: {type: string}
                  tests:
                    type: array
                    items:
                      type: object
                      required: [name, result]
                      properties:
                        name: {type: string}
                        result: {type: string}
                        detail: {type: string}
                  failedTest: {type: string}
                  interruptions: {type: integer}
                  awaitsRetest: {type: boolean}
                  untested: {type: string, nullable: true}
                  overrunTask:
                    type: object
                    required: [id, repair, task, bootId]
                    properties:
                      id: {type: string}
                      repair: {type: string}
                      task: {type: string}
                      bootId: {type: string}
                      gpus:
                        type: array
                        items: {type: string}
                      borrowedCordon: {type: boolean}
                      needsGo: {type: boolean}
                      go: {type: boolean}
                      laterTask: {type: string, nullable: true}
                      name: {type: string}
                      level: {type: integer}
                    nullable: true
              earlier:
                type: array
                items:
                  type: object
                  required: [id, node, phase, since, action, urgency, fault, noticedAt]
                  properties:
                    id: {type: string}
                    node: {type: string}
                    phase: {type: string}
                    since: {type: string}
                    action: {type: string}
                    urgency: {type: string}
                    fault: {type: string}
                    noticedAt: {type: string}
                    reason: {type: string}
                    gpus:
                      type: array
                      items: {type: string}
                    cards:
                      type: array
                      items: {type: string}
                    suspects:
                      type: array
                      items: {type: string}
                    bootId: {type: string}
                    cause: {type: string}
                    tasks:
                      type: array
                      items: {type: string}
                    tasksDone: {type: integer}
                    attempts:
                      type: object
                      additionalProperties: {type: integer}
                    resets: {type: integer}
                    reboots: {type: integer}
                    refusals: {type: integer}
                    orders: {type: integer}
                    order:
                      type: object
                      required: [id, repair, task, bootId]
                      properties:
                        id: {type: string}
                        repair: {type: string}
                        task: {type: string}
                        bootId: {type: string}
                        gpus:
                          type: array
                          items: {type: string}
                        borrowedCordon: {type: boolean}
                        needsGo: {type: boolean}
                        go: {type: boolean}
                        laterTask: {type: string, nullable: true}
                        name: {type: string}
                        level: {type: integer}
                      nullable: true
                    failure: {type: string, nullable: true}
                    holds:
                      type: array
                      items:
                        type: object
                        required: [cost, subjects, reason, release]
                        properties:
                          cost: {type: string}
                          subjects:
                            type: array
                            items: {type: string}
                          reason: {type: string}
                          release: {type: string}
                    moves:
                      type: array
                      items:
                        type: object
                        required: [pod, to, from]
                        properties:
                          pod: {type: string}
                          to: {type: string}
                          from: {type: string}
                    leaving:
                      type: array
                      items: {type: string}
                    abandons: {type: boolean}
                    retryAt: {type: string, nullable: true}
                    overdue: {type: boolean}
                    approvedBy: {type: string, nullable: true}
                    borrowedCordon: {type: boolean}
                    request: {type: string}
                    outcome: {type: string, nullable: true}
                    dismissed:
                      type: array
                      items: {type: string}
                    hit:
                      type: object
                      additionalProperties: {type: string}
                    evicted:
                      type: array
                      items: {type: string}
                    faultAt: {type: string, nullable: true}
                    cordonedAt: {type: string, nullable: true}
                    startedAt: {type: string, nullable: true}
                    drainedAt: {type: string, nullable: true}
                    repairedAt: {type: string, nullable: true}
                    finishedAt: {type: string, nullable: true}
                    timeline:
                      type: array
                      items:
                        type: object
                        required: [time, phase, reason]
                        properties:
                          time: {type: string}
                          phase: {type: string}
                          reason: {type: string}
                          laterPhase: {type: string, nullable: true}
                    parts:
                      type: array
                      items: {type: string}
                    laterAction: {type: string, nullable: true}
                    laterPhase: {type: string, nullable: true}
                    timedFrom: {type: string, nullable: true}
                    lastTask:
                      type: object
                      required: [id, repair, task, bootId]
                      properties:
                        id: {type: string}
                        repair: {type: string}
                        task: {type: string}
                        bootId: {type: string}
                        gpus:
                          type: array
                          items: {type: string}
                        borrowedCordon: {type: boolean}
                        needsGo: {type: boolean}
                        go: {type: boolean}
                        laterTask: {type: string, nullable: true}
                        name: {type: string}
                        level: {type: integer}
                      nullable: true
                    unheardIn: {type: string, nullable: true}
                    memory: {type: string}
                    seenBoot: {type: string}
                    bootedAt: {type: string, nullable: true}
                    hungAt: {type: string, nullable: true}
                    recordons: {type: boolean}
                    tolerant:
                      type: array
                      items: {type: string}
                    comebacks: {type: integer}
                    capacity:
                      type: object
                      additionalProperties: {type: integer}
                    worked: {type: boolean}
                    harmedAt: {type: string, nullable: true}
                    goneIn: {type: string, nullable: true}
                    cost:
                      type: object
                      required: [drain_gpu_hours, idle_gpus]
                      properties:
                        drain_gpu_hours: {type: number}
                        idle_gpus: {type: integer}
                      nullable: true
                    outlook: {type: string}
                    waitedFrom: {type: string, nullable: true}
                    notified:
                      type: array
                      items:
                        type: object
                        required: [job, members, seconds]
                        properties:
                          job: {type: string}
                          members:
                            type: array
                            items: {type: string}
                          seconds: {type: number}
                          checkpoint: {type: number}
                    notifiedAt: {type: string, nullable: true}
                    maintenance: {type: string}
                    siteTask: {type: string}
                    dueAt: {type: string, nullable: true}
                    maintained:
                      type: array
                      items: {type: string}
                    asksTest: {type: boolean}
                    testJob: {type: string}
                    tests:
                      type: array
                      items:
                        type: object
                        required: [name, result]
                        properties:
                          name: {type: string}
                          result: {type: string}
                          detail: {type: string}
                    failedTest: {type: string}
                    interruptions: {type: integer}
                    awaitsRetest: {type: boolean}
                    untested: {type: string, nullable: true}
                    overrunTask:
                      type: object
                      required: [id, repair, task, bootId]
                      properties:
                        id: {type: string}
                        repair: {type: string}
                        task: {type: string}
                        bootId: {type: string}
                        gpus:
                          type: array
                          items: {type: string}
                        borrowedCordon: {type: boolean}
                        needsGo: {type: boolean}
                        go: {type: boolean}
                        laterTask: {type: string, nullable: true}
                        name: {type: string}
                        level: {type: integer}
                      nullable: true
              untold:
                type: array
                items:
                  type: object
                  required: [topic, text]
                  properties:
                    topic: {type: string}
                    text: {type: string}
                    node: {type: string, nullable: true}
                    repair: {type: string, nullable: true}
                    phase: {type: string, nullable: true}
                    laterPhase: {type: string, nullable: true}
            nullable: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: repairfleets.nodeward.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: nodeward.io
  scope: Cluster
  names:
    kind: RepairFleet
    plural: repairfleets
    categories: [nodeward]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Enabled, jsonPath: .status.enabled, type: string}
    - {name: Brake, jsonPath: .status.brake, type: string}
    - {name: Heard, jsonPath: .status.heardAt, type: date}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              paused: {type: boolean}
              acknowledged:
                type: array
                items: {type: string}
            nullable: true
          status:
            type: object
            properties:
              enabled:
                type: array
                items: {type: string}
              paused: {type: boolean}
              brake: {type: string, nullable: true}
              nodes: {type: integer}
              faulty: {type: integer}
              silent: {type: integer}
              silentNodes:
                type: array
                items: {type: string}
              maxUnavailable: {type: integer}
              maxWaiting: {type: integer}
              maxPerHour: {type: integer}
              heardAt: {type: string, nullable: true}
              errors:
                type: object
                additionalProperties: {type: string}
              untold:
                type: array
                items:
                  type: object
                  required: [topic, text]
                  properties:
                    topic: {type: string}
                    text: {type: string}
                    node: {type: string, nullable: true}
                    repair: {type: string, nullable: true}
                    phase: {type: string, nullable: true}
                    laterPhase: {type: string, nullable: true}
              hasTestJob: {type: boolean}
              testNamespace: {type: string}
            nullable: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodemaintenances.nodeward.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: nodeward.io
  scope: Cluster
  names:
    kind: NodeMaintenance
    plural: nodemaintenances
    categories: [nodeward]
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Stage, jsonPath: .status.stage, type: string}
    - {name: Nodes, jsonPath: .status.nodes, type: integer}
    - {name: Done, jsonPath: .status.done, type: integer}
    - {name: Reason, jsonPath: .spec.reason, type: string}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              tasks:
                type: array
                items: {type: string}
              nodes:
                type: array
                items: {type: string}
              selector: {type: string}
              reason: {type: string}
              by: {type: string}
              notBefore: {type: string, nullable: true}
              notAfter: {type: string, nullable: true}
              cancelled: {type: boolean}
            nullable: true
          status:
            type: object
            required: [stage]
            properties:
              stage: {type: string}
              nodes: {type: integer}
              done: {type: integer}
              skipped: {type: integer}
              underWay: {type: integer}
              held: {type: integer}
              failed:
                type: array
                items: {type: string}
              message: {type: string}
            nullable: true
