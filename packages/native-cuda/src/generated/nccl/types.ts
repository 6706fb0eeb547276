// Generated from nccl.h by `npm run codegen`. Do not edit.
import type { Handle } from '@tutti/native-runtime';

export type CUevent = Handle<'CUevent'>;
export type CUstream = Handle<'CUstream'>;
export type ncclComm_t = Handle<'ncclComm_t'>;
export type ncclParamHandle_t = Handle<'ncclParamHandle_t'>;
export type ncclRegistration = Handle<'ncclRegistration'>;
export type ncclWindow_t = Handle<'ncclWindow_t'>;
export type ncclCommMemStat_t = 0 | 1 | 2 | 3;
export type ncclDataType_t = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11;
export type ncclResult_t = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8;
export type ncclScalarResidence_t = 0 | 1;

export interface ncclUniqueId {
  readonly internal?: Uint8Array;
}

export interface ncclConfig_t {
  readonly blocking?: number;
  readonly cgaClusterSize?: number;
  readonly minCTAs?: number;
  readonly maxCTAs?: number;
  readonly netName?: string;
  readonly splitShare?: number;
  readonly trafficClass?: number;
  readonly commName?: string;
  readonly collnetEnable?: number;
  readonly CTAPolicy?: number;
  readonly shrinkShare?: number;
  readonly nvlsCTAs?: number;
  readonly nChannelsPerNetPeer?: number;
  readonly nvlinkCentricSched?: number;
  readonly graphUsageMode?: number;
  readonly numRmaCtx?: number;
  readonly maxP2pPeers?: number;
  readonly graphStreamOrdering?: number;
  readonly launchOrderImplicit?: number;
  readonly numRmaSig?: number;
  readonly rmaEagerInit?: number;
  readonly hostCftMode?: number;
  readonly nvlsHostMode?: number;
}

export interface ncclCollConfig_t {
  readonly minCTAs?: number;
  readonly maxCTAs?: number;
  readonly nvlsCTAs?: number;
  readonly cgaClusterSize?: number;
  readonly algSelection?: string;
  readonly forceAlgSelection?: number;
  readonly CTAPolicy?: number;
  readonly userProfilerTag?: number | bigint;
  readonly launchCompletionEvent?: CUevent;
}

export interface ncclWaitSignalDesc_t {
  readonly opCnt?: number;
  readonly peer?: number;
  readonly sigIdx?: number;
  readonly ctx?: number;
}

export interface ncclSimInfo_t {
  readonly estimatedTime?: number;
}

export interface ncclEncryptionConfig_t {
  readonly mode?: number;
  readonly psk?: string;
}

export interface ncclUniqueId_result {
  readonly internal: Uint8Array;
}

export interface ncclSimInfo_t_result {
  readonly estimatedTime: number;
}

export interface NcclFunctions {
  readonly ncclMemAlloc: (size: number | bigint) => bigint;
  readonly ncclMemFree: (ptr: number | bigint) => ncclResult_t;
  readonly ncclGetVersion: () => number;
  readonly ncclGetUniqueId: () => ncclUniqueId_result;
  readonly ncclCommInitRankConfig: (
    nranks: number,
    commId: ncclUniqueId,
    rank: number,
    config?: ncclConfig_t | null,
  ) => ncclComm_t;
  readonly ncclCommInitRank: (nranks: number, commId: ncclUniqueId, rank: number) => ncclComm_t;
  readonly ncclCommInitAll: (devlist: ReadonlyArray<number>) => Array<ncclComm_t>;
  readonly ncclCommFinalize: (comm: ncclComm_t) => ncclResult_t;
  readonly ncclCommDestroy: (comm: ncclComm_t) => ncclResult_t;
  readonly ncclCommAbort: (comm: ncclComm_t) => ncclResult_t;
  readonly ncclCommRevoke: (comm: ncclComm_t, revokeFlags: number) => ncclResult_t;
  readonly ncclCommSplit: (
    comm: ncclComm_t,
    color: number,
    key: number,
    config?: ncclConfig_t | null,
  ) => () => ncclComm_t | null;
  readonly ncclCommShrink: (
    comm: ncclComm_t,
    excludeRanksList: ReadonlyArray<number>,
    config: ncclConfig_t | null,
    shrinkFlags: number,
  ) => () => ncclComm_t | null;
  readonly ncclCommGetUniqueId: (comm: ncclComm_t) => ncclUniqueId_result;
  readonly ncclCommGrow: (
    comm: ncclComm_t | null,
    nRanks: number,
    uniqueId: ncclUniqueId | null,
    rank: number,
    config?: ncclConfig_t | null,
  ) => () => ncclComm_t | null;
  readonly ncclCommInitRankScalable: (
    nranks: number,
    myrank: number,
    commIds: ReadonlyArray<ncclUniqueId>,
    config?: ncclConfig_t | null,
  ) => ncclComm_t;
  readonly ncclGetErrorString: (result: ncclResult_t) => string;
  readonly ncclGetLastError: (comm?: ncclComm_t | null) => string;
  readonly ncclResetDebugInit: () => void;
  readonly ncclCommGetAsyncError: (comm: ncclComm_t) => ncclResult_t;
  readonly ncclCommCount: (comm: ncclComm_t) => number;
  readonly ncclCommCuDevice: (comm: ncclComm_t) => number;
  readonly ncclCommUserRank: (comm: ncclComm_t) => number;
  readonly ncclCommRegister: (comm: ncclComm_t, buff: number | bigint, size: number | bigint) => ncclRegistration;
  readonly ncclCommDeregister: (comm: ncclComm_t, handle: ncclRegistration) => ncclResult_t;
  readonly ncclCommSuspend: (comm: ncclComm_t, flags: number) => ncclResult_t;
  readonly ncclCommResume: (comm: ncclComm_t) => ncclResult_t;
  readonly ncclCommMemStats: (comm: ncclComm_t, stat: ncclCommMemStat_t) => bigint;
  readonly ncclCommWindowRegister: (
    comm: ncclComm_t,
    buff: number | bigint,
    size: number | bigint,
    winFlags: number,
  ) => () => ncclWindow_t | null;
  readonly ncclCommWindowDeregister: (comm: ncclComm_t, win: ncclWindow_t) => ncclResult_t;
  readonly ncclWinGetUserPtr: (comm: ncclComm_t, win: ncclWindow_t) => bigint;
  readonly ncclRedOpCreatePreMulSum: (
    scalar: ArrayBufferView | number | bigint,
    datatype: ncclDataType_t,
    residence: ncclScalarResidence_t,
    comm: ncclComm_t,
  ) => number;
  readonly ncclRedOpDestroy: (op: number, comm: ncclComm_t) => ncclResult_t;
  readonly ncclReduce: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclBcast: (
    buff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclBroadcast: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclAllReduce: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclReduceScatter: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    recvcount: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclAllGather: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    sendcount: number | bigint,
    datatype: ncclDataType_t,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclAlltoAll: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclGather: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclScatter: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclAllReduceConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclBroadcastConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclReduceConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclAllGatherConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    sendcount: number | bigint,
    datatype: ncclDataType_t,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclReduceScatterConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    recvcount: number | bigint,
    datatype: ncclDataType_t,
    op: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclAlltoAllConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclGatherConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclScatterConfig: (
    sendbuff: number | bigint,
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    root: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
    config?: ncclCollConfig_t | null,
  ) => ncclResult_t;
  readonly ncclSend: (
    sendbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    peer: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclRecv: (
    recvbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    peer: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclPutSignal: (
    localbuff: number | bigint,
    count: number | bigint,
    datatype: ncclDataType_t,
    peer: number,
    peerWin: ncclWindow_t,
    peerWinOffset: number | bigint,
    sigIdx: number,
    ctx: number,
    flags: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclSignal: (
    peer: number,
    sigIdx: number,
    ctx: number,
    flags: number,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclWaitSignal: (
    signalDescs: ReadonlyArray<ncclWaitSignalDesc_t>,
    comm: ncclComm_t,
    stream?: CUstream | null,
  ) => ncclResult_t;
  readonly ncclGroupStart: () => ncclResult_t;
  readonly ncclGroupEnd: () => ncclResult_t;
  readonly ncclGroupSimulateEnd: (simInfo?: ncclSimInfo_t) => ncclSimInfo_t_result;
  readonly ncclSetEncryption: (config?: ncclEncryptionConfig_t | null) => ncclResult_t;
  readonly ncclParamBind: (key: string) => ncclParamHandle_t;
  readonly ncclParamGetI8: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetI16: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetI32: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetI64: (h: ncclParamHandle_t) => bigint;
  readonly ncclParamGetU8: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetU16: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetU32: (h: ncclParamHandle_t) => number;
  readonly ncclParamGetU64: (h: ncclParamHandle_t) => bigint;
  readonly ncclParamGetStr: (h: ncclParamHandle_t) => string;
  readonly ncclParamGet: (h: ncclParamHandle_t, out: ArrayBufferView, maxLen: number) => number;
  readonly ncclParamGetParameter: (key: string) => { value: string; valueLen: number };
  readonly ncclParamDumpAll: () => void;
}
