"""What every task shares: its options, and its log going to the run that it is part of."""

import logging

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler

step = task(cache_policy=NO_CACHE, persist_result=False)

_to_server = APILogHandler()
_to_server.addFilter(lambda _: FlowRunContext.get() is not None)
logging.getLogger("specloop").addHandler(_to_server)
