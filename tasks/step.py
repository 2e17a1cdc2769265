"""The options that every task shares."""

from prefect import task
from prefect.cache_policies import NO_CACHE

step = task(cache_policy=NO_CACHE, persist_result=False)
