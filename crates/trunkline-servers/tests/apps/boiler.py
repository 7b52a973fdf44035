"""The device of the Modbus example's map, on pymodbus's simulator. Its argument is the port."""

import sys

from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

coils = [SimData(0, values=[False] * 16, datatype=DataType.BITS)]
discrete_inputs = [SimData(0, values=[True] * 16, datatype=DataType.BITS)]
holding = [SimData(0, values=550, datatype=DataType.UINT16), SimData(1, values=0, datatype=DataType.INT32)]
inputs = [
    SimData(0, values=-217, datatype=DataType.INT16),
    SimData(1, values=1.7, datatype=DataType.FLOAT32),
    SimData(3, values=[5, 2], datatype=DataType.REGISTERS),
]
device = SimDevice(id=1, simdata=(coils, discrete_inputs, holding, inputs))
StartTcpServer(device, address=("127.0.0.1", int(sys.argv[1])))
