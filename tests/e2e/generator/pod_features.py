"""Features that relate the pod to other pods."""

from tests.e2e.generator.vocabulary import (
    APPS,
    HASH,
    HOST,
    TEAMS,
)


class PodFeatures:
    def selector(self, app):
        if self.chance(0.65):
            return {"matchLabels": {"app": app}}
        return {
            "matchExpressions": self.r.choice(
                [
                    [{"key": "app", "operator": "In", "values": [app, self.r.choice(self.apps)]}],
                    [
                        {"key": "app", "operator": "Exists"},
                        {
                            "key": "app",
                            "operator": "NotIn",
                            "values": [a for a in APPS if a != app][:9],
                        },
                    ],
                    [
                        {"key": "app", "operator": "In", "values": [app]},
                        {"key": "canary", "operator": "DoesNotExist"},
                    ],
                ]
            )
        }

    def term(self, app, key, home):
        """A pod affinity term for a pod in namespace `home`, and a namespace that it covers."""
        term, other = (
            {"labelSelector": self.selector(app), "topologyKey": key},
            self.r.choice(list(TEAMS)[1:]),
        )
        if self.chance(0.2, "affinity-namespaces"):
            return term | {"namespaces": [other]}, other
        if self.chance(0.25, "affinity-namespace-selector"):
            return term | {
                "namespaceSelector": self.r.choice(
                    [{}, {"matchLabels": {"team": TEAMS[other]["team"]}}]
                )
            }, other
        return term, home

    def neighbours(self, app, key, namespace, everywhere):
        groups = list(self.domains(key).values())
        for nodes in groups if everywhere else self.some(groups):
            self.add(
                self.r.choice(nodes), app, namespace, {HASH: self.r.choice(["old", "new", "new"])}
            )
        self.add(
            self.r.choice(self.nodes), app, self.r.choice(list(TEAMS))
        )  # often out of the term's reach

    def pod_affinity(self, hard):
        app = self.r.choice(self.apps)
        for _ in range(self.r.choice([1, 1, 1, 2])):
            term, namespace = self.term(app, key := self.topology(), self.namespace)
            self.affinity(self.spec, "podAffinity", True).append(term)
            self.neighbours(
                app,
                key,
                self.r.choice([n for n in TEAMS if n != namespace]) if hard else namespace,
                False,
            )
            app = self.r.choice([app, self.r.choice(self.apps)])

    def first_of_group(self, hard):
        term = {"labelSelector": {"matchLabels": {"app": self.app}}, "topologyKey": self.topology()}
        if hard:
            term |= self.r.choice(
                [{"topologyKey": "example.com/switch"}, {"namespaces": ["kube-public"]}]
            )
        elif self.chance(0.3):
            self.add(
                self.r.choice(self.nodes), self.app, self.r.choice([self.namespace, "monitoring"])
            )
        self.affinity(self.spec, "podAffinity", True).append(term)

    def pod_anti_affinity(self, hard):
        app = self.r.choice([self.app, self.app, self.apps[0]])
        term, namespace = self.term(
            app, key := HOST if hard and self.chance(0.5) else self.topology(), self.namespace
        )
        if self.chance(0.2, "affinity-match-label-keys"):
            self.pod["metadata"]["labels"][HASH] = "new"
            term[self.r.choice(["matchLabelKeys", "mismatchLabelKeys"])] = [HASH]
        self.affinity(self.spec, "podAntiAffinity", True).append(term)
        self.neighbours(app, key, namespace, hard)

    def hold_term(self, node, key):
        """An existing pod, and a term for it that usually selects the incoming pod."""
        term = {"labelSelector": self.selector(self.app), "topologyKey": key}
        namespace = self.namespace
        if self.chance(0.3):
            namespace = self.r.choice(list(TEAMS))
            if self.chance(0.45, "affinity-namespaces"):
                term["namespaces"] = [self.namespace]
            elif self.chance(0.7, "affinity-namespace-selector"):
                term["namespaceSelector"] = self.r.choice(
                    [{}, {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}]
                )
        return self.add(node, self.r.choice(self.apps), namespace), term

    def existing_anti_affinity(self, hard):
        groups = list(self.domains(key := self.topology()).values())
        for nodes in groups if hard else self.some(groups):
            spec, term = self.hold_term(self.r.choice(nodes), key)
            self.affinity(spec, "podAntiAffinity", True).append(term)

    def existing_affinity(self, hard):
        for _ in range(self.r.randint(2, 4)):
            spec, term = self.hold_term(self.r.choice(self.nodes), self.topology())
            if self.chance(0.3):
                self.affinity(spec, "podAffinity", True).append(term)
            else:
                weighted = {"weight": self.r.choice([1, 5, 30, 100]), "podAffinityTerm": term}
                self.affinity(
                    spec, self.r.choice(["podAffinity", "podAntiAffinity"]), False
                ).append(weighted)

    def pod_affinity_preferred(self, hard):
        for app in self.r.sample([self.app, *self.apps[:2]], self.r.randint(1, 3)):
            term, namespace = self.term(app, key := self.topology(), self.namespace)
            weighted = {"weight": self.r.randint(1, 100), "podAffinityTerm": term}
            self.affinity(
                self.spec, self.r.choice(["podAffinity", "podAntiAffinity"]), False
            ).append(weighted)
            self.neighbours(app, key, namespace, False)

    def spread(self, hard, when="DoNotSchedule"):
        r = self.r
        self.pod["metadata"]["labels"][HASH] = "new"
        for n, key in enumerate(
            dict.fromkeys(self.topology() for _ in range(r.choice([1, 1, 2, 3])))
        ):
            app = self.app if self.chance(0.9) else self.apps[0]
            constraint = {
                "maxSkew": r.choice([1, 1, 1, 2, 3][: 4 if hard else 5]),
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "labelSelector": self.selector(app),
            }
            self.spec.setdefault("topologySpreadConstraints", []).append(constraint)
            if self.chance(0.25, "spread-match-label-keys"):
                constraint["matchLabelKeys"] = [HASH]
            domains = self.domains(key)
            empty = r.choice(list(domains))
            if when == "DoNotSchedule" and self.chance(0.3, "spread-min-domains"):
                constraint["minDomains"], empty = (
                    len(domains) + (hard or r.choice([-1, 0, 1])) or 1,
                    None,
                )
            elif self.chance(0.4, "spread-node-affinity-policy"):
                constraint["nodeAffinityPolicy"] = (
                    "Ignore" if hard else r.choice(["Honor", "Ignore"])
                )
                terms = self.affinity(self.spec, "nodeAffinity", True)
                terms += [] if terms else [{}]
                for term in terms:
                    term.setdefault("matchExpressions", []).append(
                        {"key": key, "operator": "NotIn", "values": [empty]}
                    )
                self.tags |= {"node-affinity", "node-affinity-NotIn"}
            elif self.chance(1 if hard and not n else 0.45, "spread-node-taints-policy"):
                if self.chance(0.7):
                    constraint["nodeTaintsPolicy"] = r.choice(
                        ["Ignore", "Ignore", "Honor"] if hard else ["Honor", "Honor", "Ignore"]
                    )
                for node in domains[empty]:
                    self.taint(node, "example.com/maintenance", "", "NoSchedule")
                self.tags.add("taints")
            for value, nodes in domains.items():
                count = (
                    constraint["maxSkew"] if hard else r.randint(0, 2 if len(domains) > 4 else 3)
                )
                for _ in range(0 if n or value == empty else count):
                    self.add(
                        r.choice(nodes),
                        app,
                        labels={HASH: "old" if self.chance(0.1 if hard else 0.35) else "new"},
                    )
            self.add(
                r.choice(self.nodes),
                app,
                r.choice([name for name in TEAMS if name != self.namespace]),
            )
            if not hard and self.chance(0.05, "spread-missing-key"):
                constraint["topologyKey"] = f"example.com/switch{n or ''}"

    def spread_schedule_anyway(self, hard):
        self.spread(False, "ScheduleAnyway")

    def host_ports(self, hard):
        r = self.r
        number = r.choice([80, 443, 8080, 9100])

        def port(vary):
            found = {"containerPort": number, "hostPort": number}
            if self.chance(vary):
                found |= r.choice(
                    [
                        {"protocol": "UDP"},
                        {"hostIP": "10.0.0.5"},
                        {"hostIP": "10.0.0.6"},
                        {"hostIP": "0.0.0.0"},
                    ]
                )
            return found

        holder = r.choice(self.spec["containers"] + self.spec.get("initContainers", []) * 2)
        holder["ports"] = [port(0.35)]
        if self.chance(0.25, "host-network"):
            self.spec["hostNetwork"], holder["ports"] = True, [{"containerPort": number}]
        for node in self.nodes if hard else self.some(self.nodes, 0.6):
            self.add(node, "ingress", "monitoring")["containers"][0]["ports"] = [
                port(0.05 if hard else 0.5)
            ]
