from nodeward.api.public.clusters import Cluster as Cluster
from nodeward.api.public.clusters import load_cluster as load_cluster
from nodeward.api.public.logs import scan as scan
from nodeward.api.public.questions import fit as fit
from nodeward.api.public.questions import fleet_page as fleet_page
from nodeward.api.public.questions import plan as plan
from nodeward.api.public.questions import whatif as whatif
from nodeward.api.public.results import to_dict as to_dict
from nodeward.api.public.study import report as report
from nodeward.api.public.study import report_page as report_page
from nodeward.errors import NodewardError as NodewardError
from nodeward.health import Scan as Scan
from nodeward.reliability.report import Report as Report
from nodeward.repair import Plan as Plan
from nodeward.scheduler.fit import Fit as Fit
from nodeward.scheduler.whatif import Cases as Cases
from nodeward.scheduler.whatif import WhatIf as WhatIf

__version__: str
